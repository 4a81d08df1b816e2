"use strict";

// Only one page of cards is in the document, and only the videos in sight have a decoder.
const pageSize = 96;

const $ = (id) => document.getElementById(id);
const { critic, sources, cards, otherRejects = [] } = JSON.parse($("data").textContent);
const main = document.querySelector("main");

let shown = [];
let page = 0;
let unsaved = false;

const filters = {
  all: () => true,
  kept: (card) => card.status === "finished" && !card.rejected,
  rejected: (card) => card.rejected,
  flagged: (card) => card.flags,
  unscored: (card) => card.status === "finished" && card.score === undefined,
  failed: (card) => card.status === "failed" || card.status === "damaged",
  blocked: (card) => card.status === "blocked",
  stale: (card) => card.status === "stale",
  pending: (card) => card.status === "pending",
};

// Users' text enters the page here alone, as text nodes.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const inSight = new IntersectionObserver((changes) => {
  for (const { target: video, isIntersecting } of changes) {
    if (isIntersecting) {
      load(video);
      if ($("play").checked) play(video);
    } else {
      unload(video);
    }
  }
}, { rootMargin: "200px" });

function load(video) {
  if (!video.hasAttribute("src")) video.src = video.dataset.link;
}

function unload(video) {
  if (!video.hasAttribute("src")) return;
  video.removeAttribute("src");
  video.load();
}

function play(video) {
  load(video);
  video.play().catch(() => {}); // it was scrolled away, or its error is shown
}

// screen shows a picture or a video. An episode that shares its file plays from start to end.
function screen(link, label, { start = 0, end = 0 } = {}) {
  const isPicture = /\.(png|apng|jpe?g|gif|webp|bmp|avif|tiff?)$/i.test(link);
  const media = element(isPicture ? "img" : "video", "screen");
  media.addEventListener("error", () => {
    const anchor = element("a", "screen", "The file is missing, or this browser cannot show it");
    anchor.href = link;
    media.replaceWith(anchor);
  });
  if (isPicture) return Object.assign(media, { alt: label, loading: "lazy", src: link });

  Object.assign(media, { muted: true, loop: true, playsInline: true, preload: "metadata", ariaLabel: label, tabIndex: -1 });
  media.dataset.link = start ? `${link}#t=${start}` : link;
  media.addEventListener("pointerenter", () => (media.controls = true));
  media.addEventListener("pointerleave", () => (media.controls = false));
  media.addEventListener("timeupdate", () => {
    if (media.currentTime < start - 0.01 || (end && media.currentTime >= end)) media.currentTime = start;
  });
  inSight.observe(media);
  return media;
}

const seconds = (time) => `${+time.toFixed(2)}`;

function sourceView(source) {
  const span = source.end ? `${seconds(source.start ?? 0)} to ${seconds(source.end)} s of its file` : "";
  return element("figure", "",
    source.link && screen(source.link, `The source ${source.name}`, source),
    element("h2", "", source.name || "No source"),
    element("p", "facts", [source.camera, span].filter(Boolean).join(" · ")));
}

function cardView(card) {
  const box = Object.assign(element("input"), { type: "checkbox", checked: Boolean(card.rejected), ariaLabel: `Reject ${card.name}` });
  const facts = [`seed ${card.seed}`, ...(card.notes ?? []).map((note) => note.join(": "))];
  if (card.context?.length > 1) facts.splice(1, 0, `context ${seconds(card.context[0])} to ${seconds(card.context.at(-1))} s`);
  const view = element("article", card.rejected ? "rejected" : "",
    card.link && screen(card.link, card.prompt),
    element("div", "verdict",
      card.score !== undefined && element("b", "score", `${+card.score.toPrecision(3)}`),
      card.status !== "finished" && element("b", "error", card.status),
      ...(card.flags ?? []).map((flag) => element("span", "flag", flag)),
      element("label", "", box, " Reject")),
    element("p", "", card.prompt),
    card.error && element("p", "error", card.error),
    card.reason && element("p", "facts", `Critic: ${card.reason}`),
    card.duplicateOf && element("p", "facts", `The same as ${card.duplicateOf}`),
    element("h3", "", card.name),
    element("p", "facts", facts.join(" · ")));
  view.tabIndex = -1;
  box.addEventListener("change", () => {
    card.rejected = box.checked;
    unsaved = true;
    view.classList.toggle("rejected", box.checked);
    summarize();
  });
  return view;
}

function summarize() {
  const counts = [];
  for (const option of $("show").options) {
    const count = cards.filter(filters[option.value]).length;
    option.textContent = `${option.value} (${count})`;
    if (count && option.value !== "all") counts.push(`${count} ${option.value}`);
  }
  $("summary").textContent = counts.join(", ") + (critic ? ` · scored by ${critic}` : "");
  $("save").textContent = unsaved ? "Save rejected.txt (changed)" : "Save rejected.txt";
}

// select keeps each source's cards together. A sort by score orders the sources by their first card.
function select() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const least = $("least").valueAsNumber;
  const chosen = cards.filter(filters[$("show").value]).filter((card) => {
    card.text ??= [card.name, card.prompt, sources[card.source].name, card.flags, card.notes, card.error].join(" ").toLowerCase();
    return words.every((word) => card.text.includes(word)) && (Number.isNaN(least) || card.score >= least);
  });
  const sign = { low: 1, high: -1 }[$("sort").value];
  const rank = (card) => (card.score === undefined ? Number.MAX_VALUE : sign * card.score);
  if (sign) chosen.sort((a, b) => rank(a) - rank(b));
  shown = [...Map.groupBy(chosen, (card) => card.source).values()].flat();
  turnTo(0);
}

function turnTo(wanted) {
  const pages = Math.max(Math.ceil(shown.length / pageSize), 1);
  page = Math.min(Math.max(wanted || 0, 0), pages - 1);
  inSight.disconnect();
  main.querySelectorAll("video").forEach(unload);
  const onPage = shown.slice(page * pageSize, (page + 1) * pageSize);
  main.replaceChildren(...[...Map.groupBy(onPage, (card) => card.source)].map(([source, group]) =>
    element("section", "", sourceView(sources[source]), element("div", "cards", ...group.map(cardView)))));
  $("status").textContent = shown.length ? `${page * pageSize + 1} to ${page * pageSize + onPage.length} of ${shown.length}.` : "Nothing matches.";
  $("pages").textContent = `of ${pages}`;
  Object.assign($("page"), { value: page + 1, max: pages });
  $("previous").disabled = page === 0;
  $("next").disabled = page === pages - 1;
  scrollTo(0, 0);
}

const views = () => [...main.querySelectorAll("article")];
const focused = () => document.activeElement.closest("article");

// turn goes some pages on, and focuses the card at an index there.
function turn(step, index = 0) {
  if ($(step > 0 ? "next" : "previous").disabled) return;
  turnTo(page + step);
  views().at(index).focus();
}

function move(step) {
  const next = focused() ? views()[views().indexOf(focused()) + step] : views()[0];
  if (next) next.focus();
  else turn(step, Math.min(step, 0));
}

// togglePlay starts or stops the focused clip together with its source.
function togglePlay() {
  const videos = [focused().querySelector("video"), focused().closest("section").querySelector("figure video")].filter(Boolean);
  const paused = videos[0]?.paused;
  videos.forEach((video) => (paused ? play(video) : video.pause()));
}

function save() {
  const lineOf = ({ name }) => (/[\x00-\x1f\ufeff]/.test(name) ? JSON.stringify(name) : name);
  const lines = [...otherRejects, ...cards.filter(filters.rejected).map(lineOf)];
  const file = new Blob(lines.map((line) => `${line}\n`), { type: "text/plain" });
  Object.assign(element("a"), { href: URL.createObjectURL(file), download: "rejected.txt" }).click();
  unsaved = false;
  summarize();
  $("status").textContent = "Move the saved rejected.txt into the folder of clips.";
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  n: () => turn(1),
  p: () => turn(-1),
  x: () => focused()?.querySelector("input").click(),
  s: save,
  "/": () => $("search").focus(),
};

addEventListener("keydown", (event) => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (typing && event.key === "Escape") views()[0]?.focus();
  const action = event.key === " " && event.target.matches("article") ? togglePlay : keys[event.key];
  if (!action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

$("show").append(...Object.keys(filters).map((name) => new Option(name, name)));
for (const id of ["search", "show", "least", "sort"]) $(id).addEventListener("input", select);
$("page").addEventListener("change", () => turnTo($("page").valueAsNumber - 1));
$("previous").addEventListener("click", () => turn(-1));
$("next").addEventListener("click", () => turn(1));
$("save").addEventListener("click", save);
$("play").checked = !matchMedia("(prefers-reduced-motion)").matches;
$("play").addEventListener("change", () => main.querySelectorAll("video[src]").forEach((video) => ($("play").checked ? play(video) : video.pause())));
summarize();
select();
