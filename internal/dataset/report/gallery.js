// This file chooses, orders and lays out the cards, and answers the keys. Only one page of cards is in the document.

const pageSize = 96;
const maxEpisode = 500; // cards; only a larger episode is split across pages

const $ = (id) => document.getElementById(id);
const { snapshot } = JSON.parse($("data").textContent);
const main = document.querySelector("main");
const header = document.querySelector("header");

const cards = new Map(); // by id
let rejected = new Set();
const saving = new Map(); // the choice that is on its way for a card's id
const undoable = [];

let selected = new Set(); // the ids that passed the filters
let pages = [[]];
let page = 0;
let sections = []; // of the page, each with its node, its stage and its cards
const cardOf = new WeakMap(); // by its article

const filters = {
  all: () => true,
  kept: (card) => card.status === "finished" && !rejected.has(card.id),
  rejected: (card) => rejected.has(card.id),
  flagged: (card) => card.flags,
  unscored: (card) => card.status === "finished" && card.score === undefined,
  failed: (card) => card.status === "failed" || card.status === "damaged",
  blocked: (card) => card.status === "blocked",
  stale: (card) => card.status === "stale",
  pending: (card) => card.status === "pending",
};

const ranks = { low: (card) => card.score, high: (card) => -card.score, strayed: (card) => card.fidelity };
const groupsOf = (items, keyOf) => [...Map.groupBy(items, keyOf).values()];
const brief = (number) => `${+number.toPrecision(3)}`;

let messageTimer;

function say(text) {
  $("message").textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").textContent = ""), 4000 + 60 * text.length);
}

// Choices

// choose changes what it must. A card shows its new state only when the store has answered.
async function choose(reject, keep, remember = true) {
  [reject, keep] = [reject.filter((card) => !isRejected(card)), keep.filter(isRejected)];
  const changes = [...reject, ...keep].map((card) => [card.id, { rejected: reject.includes(card) }]);
  if (!changes.length) return;
  for (const [id, change] of changes) saving.set(id, change);
  paint();
  try {
    await store.choose(reject, keep);
    if (remember) undoable.push([keep, reject]);
    if (!remember) say(`Undid the choice for ${changes.length > 1 ? `${changes.length} clips` : (reject[0] ?? keep[0]).name}.`);
  } catch (error) {
    say(error.message);
  }
  for (const [id, change] of changes) if (saving.get(id) === change) saving.delete(id);
  paint();
}

const isRejected = (card) => saving.get(card.id)?.rejected ?? rejected.has(card.id);
const toggle = (card) => (isRejected(card) ? choose([], [card]) : choose([card], []));

// keepOnly rejects the other finished clips that are shown in a card's group.
function keepOnly(article) {
  const card = cardOf.get(article);
  if (!card.view) return say("This job has no clip to keep.");
  choose([...article.parentNode.children].map((other) => cardOf.get(other)).filter((other) => other !== card && other.status === "finished"), [card]);
}

async function save() {
  await store.save();
  say("Move the saved file into the folder of clips. If someone has changed rejected.txt there since this page was written, keep both, and call this one rejected (1).txt.");
}

// Layout

function cardView(card, stage, hasRivals) {
  const box = Object.assign(element("input"), { type: "checkbox", autocomplete: "off", ariaLabel: `Reject ${card.name}` });
  const only = hasRivals && card.view && element("button", "", "Keep only this");
  const file = card.view?.forms.find((form) => !form.preview);
  const article = element("article", "",
    card.view && new Pane(card.view, stage, card.prompt).node,
    element("div", "verdict", element("label", "", box, " Reject"), only),
    element("div", "verdict",
      card.score !== undefined && element("b", "score", brief(card.score)),
      card.fidelity !== undefined && element("span", "", `fidelity ${brief(card.fidelity)}`),
      card.status !== "finished" && element("b", card.status === "pending" ? "" : "error", card.status),
      ...(card.flags ?? []).map((flag) => element("span", "flag", flag))),
    element("p", "", card.prompt),
    card.error && card.status !== "pending" && element("p", "error", card.error),
    card.reason && element("p", "facts", `Critic: ${card.reason}`),
    card.duplicateOf && element("p", "facts", `The same as ${card.duplicateOf}`),
    card.rejectedBy && element("p", "facts", `Rejected by ${card.rejectedBy.join(" and ")}`),
    element("h3", "", file ? Object.assign(element("a", "", card.name), { href: file.url }) : card.name),
    element("p", "facts", [`seed ${card.seed}`, ...(card.notes ?? []).map((note) => note.join(": "))].join(" · ")));
  article.tabIndex = -1;
  cardOf.set(article, card);
  article.addEventListener("click", (event) => {
    if (event.target === box) toggle(card); // which puts the tick back until the choice is safe
    else if (event.target === only) keepOnly(article);
    else return;
    article.focus({ preventScroll: true }); // so that space plays, and does not click again
  });
  return article;
}

// sectionView shows the seeds of each variant as a group. The clips that have no other seed make one group together.
function sectionView(members) {
  const first = members.find((card) => card.view) ?? members[0];
  const stage = new Stage(Math.max(...members.map((card) => card.seconds ?? 0)) || 5, $("play").checked);
  const variants = Map.groupBy(members, (card) => card.variant);
  const groups = groupsOf(members, (card) => card.variant && variants.get(card.variant).length > 1 ? card.variant : Boolean(card.variant));
  const clock = members.some((card) => card.seconds) && element("div", "clock", stage.button, stage.slider);
  const grids = groups.map((group) => element("div", "cards", ...group.map((card) => cardView(card, stage, group.length > 1))));
  if (!first.episode && !first.references) return { members, stage, node: element("section", "alone", element("div", "", clock, ...grids)) };
  const references = (first.references ?? []).map((view) =>
    element("figure", "", new Pane(view, stage, view.label).node, element("figcaption", "facts", view.label)));
  const aside = element("aside", "", ...references, clock, element("h2", "", first.episode), element("p", "facts", first.camera));
  return { members, stage, node: element("section", "", aside, element("div", "", ...grids)) };
}

// sectionsOf puts together the cards that play together. A job that has no clip yet goes with the first of its recording.
function sectionsOf(shown) {
  if (ranks[$("sort").value]) return shown.map((card) => [card]);
  return groupsOf(shown, (card) => card.recording).flatMap((all) => {
    const first = all.find((card) => card.moment)?.moment;
    return groupsOf(all, (card) => card.moment ?? first);
  });
}

// layOut leaves alone the sections that have not changed, so that news from the server disturbs nothing.
function layOut() {
  const hadFocus = cardOf.get(focused())?.id;
  const earlier = new Map(sections.map((section) => [section.members[0], section]));
  sections = sectionsOf(pages[page]).map((members) => {
    const same = earlier.get(members[0]);
    if (same?.members.length !== members.length || members.some((card, i) => card !== same.members[i])) return sectionView(members);
    earlier.delete(members[0]);
    return same;
  });
  for (const { node } of earlier.values()) {
    Pane.removeFrom(node);
    node.remove();
  }
  sections.forEach(({ node }, i) => main.children[i] === node || main.insertBefore(node, main.children[i] ?? null));
  main.className = ranks[$("sort").value] ? "ranked" : "";
  articleOf(hadFocus)?.focus({ preventScroll: true });

  const before = pages.slice(0, page).reduce((sum, cards) => sum + cards.length, 0);
  $("status").textContent = selected.size ? `${before + 1} to ${before + pages[page].length} of ${selected.size}.` : "Nothing matches.";
  $("pages").textContent = `of ${pages.length}`;
  Object.assign($("page"), { value: page + 1, max: pages.length });
  $("previous").disabled = page === 0;
  $("next").disabled = page === pages.length - 1;
  paint();
}

function paint() {
  for (const article of articles()) {
    const { id } = cardOf.get(article);
    article.querySelector("input").checked = article.classList.toggle("rejected", rejected.has(id));
    article.ariaBusy = saving.has(id);
  }
}

function summarize(critic) {
  const all = [...cards.values()];
  const counts = [];
  for (const option of $("show").options) {
    const count = all.filter(filters[option.value]).length;
    setText(option, `${option.value} (${count})`);
    if (count && option.value !== "all") counts.push(`${count} ${option.value}`);
  }
  setText($("summary"), counts.join(", ") + (critic ? ` · scored by ${critic}` : ""));
  if (!snapshot) return;
  const changed = rejected.symmetricDifference(new Set(snapshot.rejected)).size;
  setText($("save"), `Save rejected.txt${changed ? ` (${changed} changed)` : ""}`);
}

// setText keeps what the user has selected or opened, unless the text has changed.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Filters and pages

function matcher() {
  const words = $("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (card) => (card.text ??= [card.name, card.prompt, card.episode, card.flags, card.notes, card.error].join(" ").toLowerCase());
  const [least, below, fidelity] = ["least", "below", "fidelity"].map((id) => $(id).valueAsNumber);
  const filter = filters[$("show").value];
  return (card) => filter(card) && words.every((word) => textOf(card).includes(word)) &&
    (isNaN(least) || card.score >= least) && (isNaN(below) || card.score < below) && (isNaN(fidelity) || card.fidelity < fidelity);
}

// select fills the pages with the cards that match, and with those of some ids whether they still do or not.
function select(staying) {
  const matches = matcher();
  const chosen = [...cards.values()].filter((card) => staying.has(card.id) || matches(card)).sort((a, b) => (a.name < b.name ? -1 : 1));
  selected = new Set(chosen.map((card) => card.id));
  const rank = ranks[$("sort").value];
  const rankOf = (card) => (isNaN(rank(card)) ? Number.MAX_VALUE : rank(card));
  const episodes = rank ? [] : groupsOf(chosen, (card) => card.episode ?? card.recording);
  const units = rank ? chosen.sort((a, b) => rankOf(a) - rankOf(b)).map((card) => [card]) :
    episodes.flatMap((all) => (all.length > maxEpisode ? all.map((card) => [card]) : [all]));
  pages = [[]];
  for (const unit of units) {
    if (pages.at(-1).length && pages.at(-1).length + unit.length > pageSize) pages.push([]);
    pages.at(-1).push(...unit);
  }
}

function turnTo(wanted) {
  page = Math.min(Math.max(wanted || 0, 0), pages.length - 1);
  downloads.clear();
  layOut();
  scrollTo(0, 0);
  writeAddress();
}

// The address holds the filters and the page, so that Back and a reload come to the same list.
const boxes = ["search", "show", "least", "below", "fidelity", "sort"].map($);
const defaults = { show: "all", sort: "name" };

function writeAddress() {
  const values = boxes.map((box) => [box.id, box.value]).filter(([id, value]) => value !== (defaults[id] ?? ""));
  history.replaceState(null, "", `#${new URLSearchParams(page ? [...values, ["page", page + 1]] : values)}`);
}

function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  for (const box of boxes) {
    box.value = values.get(box.id) ?? "";
    box.value ||= defaults[box.id] ?? "";
  }
  select(new Set());
  turnTo(values.get("page") - 1);
}

function filter() {
  select(new Set());
  turnTo(0);
}

// update takes a store's news. No card leaves the list for having been rejected, and the page stays with the card that the user is at.
function update(state) {
  const isFirst = !cards.size;
  for (const card of state.cards ?? []) cards.set(card.id, card);
  for (const id of state.removed ?? []) cards.delete(id);
  rejected = new Set(state.rejected);
  summarize(state.critic);
  setText($("run"), state.run?.join(" · ") ?? "");
  const warnings = state.warnings ?? [];
  if ($("warnings").textContent !== warnings.join("")) $("warnings").replaceChildren(...warnings.map((text) => element("p", "", text)));
  if (isFirst) return readAddress();
  if (!state.cards?.length && !state.removed) return paint();
  const anchor = [focused(), ...articles()].find((article) => article && inSight(article));
  const [at, top] = [cardOf.get(anchor)?.id, anchor?.getBoundingClientRect().top];
  select(selected);
  const found = pages.findIndex((shown) => shown.some((card) => card.id === at));
  page = found < 0 ? Math.min(page, pages.length - 1) : found;
  layOut();
  if (found >= 0) scrollBy(0, articleOf(at).getBoundingClientRect().top - top);
}

// Keys

const articles = () => [...main.querySelectorAll("article")];
const articleOf = (id) => articles().find((article) => cardOf.get(article).id === id);
const focused = () => document.activeElement?.closest("article");
const headerHeight = () => (getComputedStyle(header).position === "sticky" ? header.offsetHeight : 0);

// inSight asks for half of a card, or of the window.
function inSight(article) {
  const { top, bottom, height } = article.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, headerHeight()) >= Math.min(height, innerHeight - headerHeight()) / 2;
}

function focusOn(article) {
  article?.focus({ preventScroll: true });
  article?.scrollIntoView({ block: "nearest" });
}

// atCard returns a key's action on the focused card. If that is out of sight, the key only moves to one in sight.
const atCard = (act, warning) => () => {
  if (focused() && inSight(focused())) return act(focused());
  focusOn(articles().find(inSight) ?? focused() ?? articles()[0]);
  if (warning) say(warning);
};

function turn(step, index = 0) {
  if (!pages[page + step]) return;
  turnTo(page + step);
  focusOn(articles().at(index));
}

function move(article, step) {
  const next = articles()[articles().indexOf(article) + step];
  if (next) focusOn(next);
  else turn(step, Math.min(step, 0));
}

function togglePlay(article) {
  const { stage } = sections.find(({ node }) => node.contains(article));
  stage.play(!stage.playing);
}

const unchanged = "Nothing was changed, since no marked card was in sight. Press the key again for this one.";
const keys = {
  j: atCard((article) => move(article, 1)),
  k: atCard((article) => move(article, -1)),
  x: atCard((article) => toggle(cardOf.get(article)), unchanged),
  o: atCard(keepOnly, unchanged),
  u: () => (undoable.length ? choose(...undoable.pop(), false) : say("There is nothing to undo.")),
  " ": atCard(togglePlay),
  n: () => turn(1),
  p: () => turn(-1),
  "/": () => $("search").focus(),
  ...(snapshot && { s: save }),
};

// leaveBox keeps a box's filter after Enter, and takes it off after Escape.
function leaveBox(box, key) {
  if (key === "Escape" && box.matches("header input")) {
    box.value = "";
    filter();
  }
  box.blur();
  focusOn(articles().find(inSight) ?? articles()[0]);
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("select, input[type=search], input[type=number]")) {
    if (key !== "Escape" && (key !== "Enter" || target.matches("select"))) return;
    leaveBox(target, key);
  } else if (!Object.hasOwn(keys, key) || (key === " " && !target.matches("article"))) {
    return;
  } else if (!event.repeat || "jk".includes(key)) {
    keys[key]();
  }
  event.preventDefault();
});
addEventListener("beforeunload", (event) => saving.size && event.preventDefault());
addEventListener("hashchange", readAddress);
new ResizeObserver(() => document.documentElement.style.setProperty("--header", `${headerHeight()}px`)).observe(header);

$("show").append(...Object.keys(filters).map((name) => new Option(name, name)));
for (const box of boxes) box.addEventListener("input", filter);
$("page").addEventListener("change", () => turnTo($("page").valueAsNumber - 1));
$("previous").addEventListener("click", () => turn(-1));
$("next").addEventListener("click", () => turn(1));
$("save")?.addEventListener("click", save);
$("play").checked = !matchMedia("(prefers-reduced-motion)").matches;
$("play").addEventListener("change", () => sections.forEach(({ stage }) => stage.play($("play").checked)));

const store = new (snapshot ? BrowserStore : ServerStore)(update, (text) => setText($("trouble"), text));
