// The dialog that writes the model.

import { $, ask, complain, showProgress } from "./common.js";

export class Finishing {
  #isWatching = false;

  constructor(list, edit, refresh) {
    this.refresh = refresh;
    const lacking = () => list.classes.filter((own) => !own.count).map((own) => own.name);
    $("#finish").onclick = () => {
      const names = lacking();
      if (list.classes.length - names.length < 2) {
        this.#fill("Label a little more", "A model needs labels of at least two classes.");
      } else if (names.length) {
        const text = `The model will know only the classes that you label, and these have none: ${names.join(", ")}.`;
        this.#fill("Some classes have no label", text, ["#anyway"]);
      } else {
        this.#start();
      }
      $("#finishing").showModal();
    };
    $("#anyway").onclick = async () => {
      if ((await edit("remove", { names: lacking() })) !== undefined) this.#start();
    };
    $("#copy").onclick = async () => {
      await navigator.clipboard.writeText($("#command").textContent);
      $("#copy").textContent = "Copied";
    };
  }

  async #start() {
    this.#fill("Writing the model", "", ["progress"]);
    await ask("finish", {}).catch(complain);
    await this.refresh(); // so that no answer from before the start is taken for its end
    this.#isWatching = true;
  }

  show({ outcome, footage }) {
    if (!this.#isWatching) return;
    this.#isWatching = outcome.stage === "working";
    if (outcome.stage === "working") {
      const isLooking = footage && footage[0] < footage[1];
      const text = isLooking
        ? `It first looks at the rest of the footage: ${footage[0]} of ${footage[1]} parts.`
        : "It learns from all your labels, and checks itself.";
      this.#fill("Writing the model", text, ["progress"]);
      showProgress($("#finishing progress"), isLooking ? footage : null);
      return;
    }
    if (outcome.stage === "done") {
      const text = "The command at the end runs it on all your footage.";
      this.#fill("The model is written", text, ["#report", "#command", "#copy"]);
      $("#report").textContent = outcome.text;
      $("#command").textContent = outcome.command;
      $("#copy").textContent = "Copy the command";
    } else {
      this.#fill("The model could not be written", outcome.text);
    }
    $("#finishing").showModal();
  }

  #fill(heading, text, shown = []) {
    $("#finishing h2").textContent = heading;
    $("#finishing p").textContent = text;
    for (const part of ["progress", "#report", "#command", "#anyway", "#copy"]) {
      $(`#finishing ${part}`).hidden = !shown.includes(part);
    }
  }
}
