// Files in a thread or a delivery. Only those in chatweir's own store are loaded: an address that a message names stays text.

import { h } from "./dom.js";
import { bytes, words } from "./format.js";
import { icon, muted } from "./parts.js";
import { draw } from "./state.js";

const whyMissing = {
  too_large: "too large to keep", gone: "no longer there", refused: "the platform would not hand it over",
  unavailable: "could not be fetched", no_room: "the store had no room for it", bad_data: "its data was unreadable",
};

// unshown holds the ids of files that the browser could not show or play. They are offered as downloads.
const unshown = new Set();

export const accountPath = ({ channel, account }) => "media?" + new URLSearchParams({ channel, account });
const fileURL = ({ channel, account }, file) => `api/v1/media/${encodeURIComponent(file.id)}?${new URLSearchParams({ channel, account })}`;

function download(owner, file) {
  const note = file.error ? (whyMissing[file.error] ?? words(file.error)) : file.id ? file.size > 0 && bytes(file.size) : (file.url ?? file.path ?? "not stored");
  const props = file.id ? { class: "file", href: fileURL(owner, file), download: file.name ?? "" } : { class: "file missing" };
  return h(file.id ? "a" : "div", props,
    icon("file"),
    h("span", null, h("bdi", null, file.name || file.kind || "file"), muted(h("bdi", null, note))),
    file.id && icon("download"));
}

function fileView(owner, file) {
  const src = file.id && !unshown.has(file.id) && fileURL(owner, file);
  const type = file.content_type ?? "";
  const onerror = () => {
    unshown.add(file.id);
    draw();
  };
  if (src && /^image\/(png|jpeg|gif|webp|avif)\b/.test(type)) {
    return h("a", { class: "picture", href: src, download: file.name ?? "", title: "Download" }, h("img", { src, alt: file.name || "An image", loading: "lazy", onerror }));
  }
  const player = src && ["audio", "video"].find((kind) => type.startsWith(kind + "/"));
  return [
    player && h(player, { src, controls: true, preload: "metadata", "aria-label": file.name || player, onerror }),
    download(owner, file),
    file.text && h("p", { class: "transcription", dir: "auto" }, file.text),
  ];
}

// filesView shows the media of a row. owner has the channel and the account that they were stored for.
export const filesView = (owner, media) => media?.length > 0 && h("div", { class: "files" }, media.map((file) => fileView(owner, file)));

// fileNames stands for media in a table's cell.
export const fileNames = (media) => media.map((file) => file.name || file.kind || "file").join(", ");
