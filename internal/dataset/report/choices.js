// This file keeps the user's choices. Both kinds of store call update with a state, and only once a choice in it is safe.

// A ServerStore has the server write each choice to rejected.txt, and asks it for news.
class ServerStore {
  version = 0;
  last = Promise.resolve();

  constructor(update, trouble) {
    this.update = update;
    const poll = async () => {
      try {
        if (!document.hidden || !this.version) await this.ask("state");
        trouble("");
      } catch (error) {
        trouble(`${error.message} The choices that this page shows as made are in rejected.txt. If cosmos review has ended, run it again and open its new address.`);
      }
      setTimeout(poll, 1500);
    };
    poll();
  }

  // ask sends one request at a time, so that an earlier answer never overrules a later one.
  ask(path, options) {
    const answered = this.last.then(async () => {
      const state = await (await request(`${path}?since=${this.version}`, { ...options, signal: AbortSignal.timeout(60_000) })).json();
      this.version = state.version;
      this.update(state);
    });
    this.last = answered.catch(() => {});
    return answered;
  }

  choose(reject, keep) {
    const body = [...reject.map((card) => `reject=${card.id}`), ...keep.map((card) => `keep=${card.id}`)].join("&");
    return this.ask("choices", { method: "POST", body, headers: { "Content-Type": "application/x-www-form-urlencoded" } }).catch((error) => {
      throw new Error(`That choice could not be saved. ${error.message}`);
    });
  }
}

// A BrowserStore keeps each choice in the browser's storage, under a key of its own, so that tabs cannot overwrite each other's.
//
// A rejection holds in every page of the folder, until one is written that has it from rejected.txt. That settles it, and from then on
// the file decides. Taking one back holds only in the pages written so far: in a later one, the line may be someone else's.
class BrowserStore {
  prefix = `cosmos/${snapshot.key}/`;
  listed = new Set(snapshot.rejected);
  unstored = new Map(); // what the browser would not keep

  constructor(update, trouble) {
    Object.assign(this, { update, trouble });
    for (const [id, choice] of this.choices()) {
      if (choice.rejected && this.listed.has(id) && choice.page < snapshot.written) this.store(id, { ...choice, settled: snapshot.written });
    }
    update({ ...snapshot, rejected: this.rejected() });
    for (const event of ["storage", "pageshow"]) addEventListener(event, () => this.refresh());
    addEventListener("beforeunload", (event) => this.unstored.size && event.preventDefault());
  }

  // choices returns those that hold in this page, by the card's id.
  choices() {
    let stored = [];
    try {
      stored = Object.entries(localStorage).filter(([key]) => key.startsWith(this.prefix)).map(([key, text]) => [key.slice(this.prefix.length), JSON.parse(text)]);
    } catch {} // store says so
    const holds = ({ rejected, page, settled = Infinity }) => (rejected ? snapshot.written < settled : snapshot.written <= page);
    return [...new Map([...stored, ...this.unstored])].filter(([, choice]) => holds(choice));
  }

  store(id, choice) {
    try {
      localStorage.setItem(this.prefix + id, JSON.stringify(choice));
      this.unstored.delete(id);
    } catch {
      this.unstored.set(id, choice);
      this.trouble("This browser keeps no choices for this page. Save them before you close or reload it, or use cosmos review.");
    }
  }

  rejected() {
    const ids = new Set(this.listed);
    for (const [id, choice] of this.choices()) ids[choice.rejected ? "add" : "delete"](id);
    return ids;
  }

  refresh() {
    this.update({ ...snapshot, cards: [], rejected: this.rejected() });
  }

  async choose(reject, keep) {
    const held = keep.find((card) => card.rejectedBy);
    if (held) throw new Error(`${held.name} is rejected by ${held.rejectedBy.join(" and ")}, which this page cannot change. Take its line out there, or use cosmos review.`);
    for (const card of [...reject, ...keep]) this.store(card.id, { rejected: reject.includes(card), page: snapshot.written, line: card.line ?? card.name });
    this.refresh();
  }

  // currentLines are those of rejected.txt as it is now, which only a page behind a web server can read.
  async currentLines() {
    if (location.protocol === "file:") return [];
    const text = await request(snapshot.link, { cache: "no-store" }).then((reply) => reply.text(), () => "");
    return text.includes("\0") ? [] : text.split(/[\r\n]+/).filter((line) => line.trim());
  }

  // save downloads every line that the list had, but for those that were unticked, and a line for each further rejection.
  async save() {
    const current = await this.currentLines();
    const rejected = this.rejected();
    const choices = new Map(this.choices());
    const [kept, unticked] = [[], new Set()];
    for (const { text, cards = [] } of snapshot.lines ?? []) {
      if (cards.every((id) => rejected.has(id))) kept.push({ text, cards });
      else unticked.add(text);
    }
    for (const choice of choices.values()) if (!choice.rejected) unticked.add(choice.line);
    const named = new Set(kept.flatMap((line) => line.cards));
    const lineOf = (id) => choices.get(id)?.line ?? cards.get(id).line ?? cards.get(id).name;
    const lines = new Set([
      ...kept.map((line) => line.text),
      ...current.filter((line) => !unticked.has(line)),
      ...[...rejected].filter((id) => !named.has(id)).map(lineOf),
    ]);
    const file = new Blob([...lines].map((line) => `${line}\n`), { type: "text/plain" });
    Object.assign(element("a"), { href: URL.createObjectURL(file), download: "rejected.txt" }).click();
  }
}
