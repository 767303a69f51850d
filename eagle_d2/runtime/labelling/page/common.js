// Talking to the server, and to the user.

export const $ = (selector) => document.querySelector(selector);

/** A GET, or with a `body` a POST. It throws the server's own message. */
export async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) {
    $("#lost").showModal();
    throw new Error("The server cannot be reached.");
  }
  $("#lost").close();
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (!response.ok) throw new Error(isJson ? (await response.json()).error : response.statusText);
  return isJson ? response.json() : createImageBitmap(await response.blob());
}

let fading;

export function say(text, isError = false) {
  Object.assign($("#message"), { textContent: text, hidden: false });
  $("#message").classList.toggle("error", isError);
  clearTimeout(fading);
  fading = setTimeout(() => $("#message").toggleAttribute("hidden", true), isError ? 8000 : 4000);
}

export const complain = (error) => say(error.message, true);

/** Runs one at a time. Calls that come meanwhile make it run once more. */
export function coalesced(task) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await task().catch(complain);
    }
    isRunning = false;
  };
}

/** Shows [done, total], or with null that the total is not known. */
export function showProgress(bar, progress) {
  if (progress) bar.value = progress[0] / progress[1];
  else bar.removeAttribute("value");
}
