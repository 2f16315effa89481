// A file in the chat: a button that saves it, below its picture if it is one.

import { h, icon, oneAtATime } from "./dom.js";
import { download } from "./server.js";
import { complain, retract, say, sizeOf } from "./words.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const SAVING_MS = 60_000;

function pathOf(id) {
  return `files/${encodeURIComponent(id)}`;
}

async function save({ id, file: { name } }) {
  const waiting = say("file_waits", { name });
  try {
    const href = URL.createObjectURL(await download(pathOf(id), "application/octet-stream", () => complain(waiting)));
    retract(waiting);
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), SAVING_MS);
  } catch (refusal) {
    complain(refusal.status === 404 ? say("file_gone", { name }) : say("ended"));
  }
}

/** It is fetched when its place in the chat comes into view. */
function picture({ id, file }) {
  const created = (frame) => {
    const nearby = new IntersectionObserver((sightings) => {
      if (!sightings.some((each) => each.isIntersecting)) return;
      nearby.disconnect();
      download(pathOf(id), file.mime).then((blob) => (frame.firstChild.src = URL.createObjectURL(blob)), () => {});
    });
    nearby.observe(frame);
  };
  const onload = ({ target }) => (target.hidden = false);
  return h("div", { created }, h("img", { className: "picture", alt: file.name, hidden: true, onload }));
}

export function fileView(entry) {
  const { name, mime, size } = entry.file;
  const onclick = oneAtATime(() => save(entry));
  const button = h("button", { className: "pill", title: say("save"), onclick }, icon("save"), h("span", {}, `${name} `), h("small", {}, sizeOf(size)));
  return h("div", { key: entry.id, className: "file" }, PICTURES.includes(mime) && picture(entry), button);
}
