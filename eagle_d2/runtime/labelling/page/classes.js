// The list of classes, with their labels and their scores.

import { $, say } from "./common.js";

export class ClassList {
  classes = []; // {name, colour, count}
  chosen = null; // a name
  #scores = [];
  #shown = "";

  /** `edit` sends a change, and gives its result. */
  constructor(edit) {
    this.edit = edit;
    $("#adding").addEventListener("submit", async (event) => {
      event.preventDefault();
      const name = await edit("add", { name: $("#new-name").value });
      if (!name) return;
      $("#new-name").value = "";
      document.activeElement.blur();
      this.choose(name);
      say(`Now click on some ${name}.`);
    });
  }

  colourOf(name) {
    return this.classes.find((own) => own.name === name)?.colour;
  }

  choose(name) {
    this.chosen = name;
    this.#fill();
  }

  show(classes) {
    this.classes = classes;
    // Rows are built only when they must be, so that one that is being edited stays.
    const shown = JSON.stringify(classes.map(({ name, colour }) => [name, colour]));
    if (shown !== this.#shown) {
      $("#classes").replaceChildren(...classes.map((own, index) => this.#row(own, index)));
    }
    this.#shown = shown;
    if (!this.colourOf(this.chosen)) this.chosen = classes[0]?.name;
    this.#fill();
  }

  showEstimate({ classes, verdict }) {
    this.#scores = classes;
    $("#verdict").textContent = verdict || "An estimate will show once two classes have labels.";
    this.#fill();
  }

  #fill() {
    const scoreOf = (name) => this.#scores.find((own) => own.name === name);
    for (const [index, { name, count }] of this.classes.entries()) {
      const row = $("#classes").children[index];
      const iou = count ? scoreOf(name)?.iou : null;
      row.classList.toggle("chosen", name === this.chosen);
      row.querySelector(".count").textContent = count;
      row.querySelector(".iou").textContent = iou?.toFixed(0) ?? "–";
      row.querySelector(".iou").classList.toggle("weak", (iou ?? 100) < 50);
    }
    const advice = scoreOf(this.chosen)?.advice;
    $("#advice").textContent = advice ? `${this.chosen}: ${advice}.` : "";
  }

  #row({ name, colour }, index) {
    const row = $("#row").content.firstElementChild.cloneNode(true);
    const [picker, button, field, rename, remove] = row.children;
    picker.value = colour;
    picker.onchange = () => this.edit("recolour", { name, to: picker.value });
    button.firstChild.textContent = index < 10 ? (index + 1) % 10 : "";
    button.lastChild.textContent = button.title = name;
    button.onclick = () => this.choose(name);
    rename.onclick = button.ondblclick = () => {
      [button.hidden, field.hidden, field.value] = [true, false, name];
      field.select();
      field.focus();
    };
    field.onkeydown = (event) => {
      if (event.key === "Escape") field.value = name;
      if (event.key === "Escape" || event.key === "Enter") field.blur();
    };
    field.onblur = async () => {
      [button.hidden, field.hidden] = [false, true];
      const wasChosen = this.chosen === name;
      const kept = field.value !== name && (await this.edit("rename", { name, to: field.value }));
      if (kept && wasChosen) this.choose(kept);
    };
    remove.onclick = async () => {
      const result = await this.edit("remove", { names: [name] });
      if (result !== undefined) say(`Removed ${name}. Undo brings it back.`);
    };
    return row;
  }
}
