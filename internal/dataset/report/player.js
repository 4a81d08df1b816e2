// This file plays pictures and clips. Only those in sight have a decoder.

// Users' text enters the page here alone, as text nodes.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

// request is fetch, with the server's own words as the error.
async function request(url, options) {
  const reply = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (!reply.ok) throw new Error((await reply.text()).trim());
  return reply;
}

// A browser opens six connections to a server. Two downloads at a time leave the rest to clips and choices.
const downloads = new Map();
const underWay = new Set();
const maxDownload = 256e6;

async function download(url, signal) {
  while (!downloads.has(url) && underWay.size >= 2) {
    await Promise.race(underWay);
    signal.throwIfAborted();
  }
  if (!downloads.has(url)) {
    const blob = request(url).then((reply) => {
      if (reply.headers.get("Content-Length") <= maxDownload) return reply.blob();
      reply.body.cancel();
      throw new Error("This server cannot send a part of a file, and the whole is too large.");
    });
    const ended = blob.catch(() => downloads.delete(url)).then(() => underWay.delete(ended));
    downloads.set(url, blob);
    underWay.add(ended);
  }
  const blob = await downloads.get(url);
  signal.throwIfAborted();
  const address = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return address;
}

const cannotShow = "The file is missing, or this browser cannot show it.";

// load resolves to a picture, or to a video that knows its size.
function load(url, isPicture, signal) {
  const media = element(isPicture ? "img" : "video");
  const free = () => {
    media.removeAttribute("src");
    media.load?.();
  };
  signal.addEventListener("abort", free);
  return new Promise((resolve, reject) => {
    const fail = () => (free(), reject(new Error(cannotShow)));
    media.onload = () => resolve(media);
    media.onloadedmetadata = () => (media.videoWidth ? resolve(media) : fail()); // it may know only the sound's codec
    media.onerror = fail;
    Object.assign(media, { muted: true, playsInline: true, preload: "metadata", src: url });
  });
}

// A plain web server may take no Range requests. A video from one cannot seek, or not even open, until all of it is here.
async function openForm(form, signal) {
  const whole = async () => load(await download(form.url, signal), form.picture, signal);
  if (form.preview) return whole();
  const direct = load(form.url, form.picture, signal);
  if (form.picture || !snapshot || location.protocol === "file:") return direct;
  const video = await direct.catch(() => null);
  if (video?.seekable.length && video.seekable.end(0) > 0) return video;
  video?.removeAttribute("src");
  video?.load();
  return whole();
}

// A Pane shows one view while it is in sight.
class Pane {
  static all = new WeakMap();
  static observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) Pane.all.get(target)[isIntersecting ? "show" : "hide"]();
  }, { rootMargin: "200px" });

  constructor(view, stage, description) {
    Object.assign(this, { view, stage, description, node: element("div", "pane") });
    Pane.all.set(this.node, this);
    Pane.observer.observe(this.node);
  }

  static removeFrom(parent) {
    for (const node of parent.querySelectorAll(".pane")) {
      Pane.observer.unobserve(node);
      Pane.all.get(node).hide();
    }
  }

  // show tries the view's forms in turn, from a given one.
  async show(index = 0, reason = "") {
    this.hide();
    if (!this.node.isConnected) return;
    const form = this.view.forms?.[index];
    if (!form && snapshot) return this.node.append(element("p", "error", `${reason || cannotShow} Try cosmos review.`));
    if (!form) return this.node.append(element("p", "error", reason || "No batch's ledger names this file, so it is not served."));
    const { signal } = (this.loading = new AbortController());
    const next = (error) => signal.aborted || this.show(index + 1, form.preview ? error.message : reason || error.message);
    if (form.preview) this.node.append(element("p", "facts", "Converting…"));
    try {
      const media = await openForm(form, signal);
      signal.throwIfAborted();
      if (form.start >= media.duration) throw new Error("The file has become too short.");
      this.node.replaceChildren(Object.assign(media, { ariaLabel: this.description, onerror: () => next(new Error(cannotShow)) }));
      if (!form.picture) this.stage.add(Object.assign(this, { video: media, start: 0, end: 0, speed: 1 }, form));
    } catch (error) {
      next(error);
    }
  }

  hide() {
    this.loading?.abort();
    this.stage.remove(this);
    this.node.replaceChildren();
  }

  // time is the clip's, whatever part of whichever file this pane plays.
  get time() {
    return (this.video.currentTime - this.start) / this.speed;
  }

  // last stays short of another episode's first frame.
  get last() {
    const end = this.end ? Math.max(this.end - 0.03, this.start) : Infinity;
    return Math.min(end, this.video.duration, this.start + this.stage.seconds * this.speed);
  }

  get ended() {
    return this.video.ended || this.video.currentTime >= this.last - 0.002;
  }

  seek(time) {
    this.video.playbackRate = Math.min(Math.max(this.speed, 1 / 16), 16);
    this.video.currentTime = Math.min(this.start + time * this.speed + 0.001, this.last); // times are rounded
  }

  run(wanted) {
    if (wanted && this.video.paused) this.video.play().catch(() => {}); // it was paused again, or its error is shown
    if (!wanted) this.video.pause();
    if (this.end && this.video.currentTime >= this.end) this.seek(Infinity);
  }
}

// A Stage keeps some panes in step. Its time is that of the one that is furthest behind, and the others wait for it.
class Stage {
  static active = new Set();
  panes = new Set();
  time = 0;

  constructor(seconds, playing) {
    Object.assign(this, { seconds, button: element("button"), slider: element("input") });
    Object.assign(this.slider, { type: "range", max: seconds, step: "any", value: 0, ariaLabel: "Time", autocomplete: "off" });
    this.slider.addEventListener("input", () => {
      this.time = this.slider.valueAsNumber;
      this.play(false);
    });
    this.button.addEventListener("click", () => this.play(!this.playing));
    this.play(playing);
  }

  add(pane) {
    pane.seek(this.time);
    this.panes.add(pane);
    Stage.active.add(this);
  }

  remove(pane) {
    this.panes.delete(pane);
    if (!this.panes.size) Stage.active.delete(this);
  }

  play(playing) {
    this.playing = playing;
    this.button.textContent = playing ? "Pause" : "Play";
    if (!playing) this.seek(this.time);
  }

  seek(time) {
    this.time = time;
    for (const pane of this.panes) {
      pane.run(false);
      pane.seek(time);
    }
  }

  tick() {
    if (!this.playing) return;
    const panes = [...this.panes];
    const going = panes.filter((pane) => !pane.ended);
    const waiting = panes.some((pane) => pane.video.seeking);
    if (!going.length) return waiting || this.seek(0);
    this.slider.value = this.time = Math.max(Math.min(...going.map((pane) => pane.time)), 0);
    for (const pane of panes) {
      const lead = pane.video.paused ? 0.02 : 0.06; // seconds that it may be ahead
      pane.run(!waiting && going.includes(pane) && pane.time - this.time <= lead);
    }
  }
}

requestAnimationFrame(function tickAll() {
  requestAnimationFrame(tickAll);
  Stage.active.forEach((stage) => stage.tick());
});
