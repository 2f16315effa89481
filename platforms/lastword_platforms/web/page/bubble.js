// Adds the chat to a site's page, as a bubble in its corner. See docs/platforms/web.md.
//
// It runs in that page, so it is a classic script that defines no name there, and keeps its styles
// in a shadow tree. The site gives it passes, and it only ever frames the page beside this file.

((look, script) => {
  const PHONE = "(max-width: 520px), (max-height: 480px)";
  const WAITING_MS = 15_000;
  /** A pass whose end is known is renewed when this share of its time has gone. */
  const RENEWAL_SHARE = 0.9;
  const SOONEST_RENEWAL_MS = 30_000;
  const LATEST_RENEWAL_MS = 86_400_000;
  /** After so many passes in a row that the chat refused, the person has to ask for another try. */
  const MOST_REFUSALS = 3;
  const STYLES = `
    :host { all: initial; }
    [hidden] { display: none !important; }
    button { border: 0; color: inherit; font: inherit; cursor: pointer; }
    :focus-visible { outline: 2px solid var(--accent); outline-offset: 3px; }
    .launcher {
      position: fixed; right: 20px; bottom: 20px; z-index: 2147483000; display: grid; place-items: center;
      width: 56px; height: 56px; padding: 0; border-radius: 50%; box-shadow: 0 4px 16px #0004;
      background: var(--accent); color: var(--on-accent);
    }
    .launcher svg { width: 26px; fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
    .unread::after {
      content: ""; position: absolute; top: 0; right: 0; width: 12px; height: 12px;
      border: 2px solid #fff; border-radius: 50%; background: #d92d20;
    }
    dialog {
      position: fixed; inset: auto 20px 88px auto; z-index: 2147483000; box-sizing: border-box; overflow: hidden;
      width: 408px; max-width: none; height: min(700px, 100dvh - 108px); max-height: none; margin: 0; padding: 0;
      border: 1px solid #8884; border-radius: 18px; box-shadow: 0 12px 48px #0003;
      color-scheme: light dark; background: Canvas; color: CanvasText; font: 16px/1.5 system-ui, sans-serif;
    }
    dialog:modal { inset: 0; width: 100%; height: 100dvh; border: 0; border-radius: 0; }
    iframe { display: block; width: 100%; height: 100%; border: 0; }
    .cover { display: grid; place-content: center; gap: 12px; height: 100%; padding: 0 24px; text-align: center; }
    .cover button { padding: 10px 20px; border-radius: 12px; background: #8882; }
    .cover .again { background: var(--accent); color: var(--on-accent); }
    .spinner { justify-self: center; width: 24px; height: 24px; border: 3px solid #8884; border-top-color: var(--accent); border-radius: 50%; }
    @media (prefers-reduced-motion: no-preference) {
      dialog[open] { animation: rise .15s ease-out; }
      .spinner { animation: spin 1s linear infinite; }
    }
    @keyframes rise { from { opacity: 0; translate: 0 12px; } }
    @keyframes spin { to { rotate: 1turn; } }
    @media print { :host { display: none; } }
  `;
  const SHAPES = { closed: "M8 4h8a5 5 0 0 1 5 5v3a5 5 0 0 1-5 5H9l-5 4v-6a5 5 0 0 1-1-3V9a5 5 0 0 1 5-5z", open: "m6 9 6 6 6-6" };

  const { words } = look;
  const page = new URL(".", script.src);
  const { link, callback } = script.dataset;
  const report = (problem) => console.error(`lastword: ${problem}`);

  function isListed(origin) {
    const [scheme, anyHost, host] = origin.split(/(?<=\/\/)(\*)/);
    if (!anyHost) return new URL(origin).origin === location.origin;
    return location.origin.startsWith(scheme) && location.origin.endsWith(new URL(`${scheme}a${host}`).host.slice(1));
  }

  if (!look.origins.some(isListed)) return report(`add ${location.origin} to the account's origins, so that it may show the chat`);
  if (!link && !callback) return report("the script tag needs data-link or data-callback, to get a pass");

  // The elements

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  const svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [drawing, shape] = [svg("svg"), svg("path")];
  drawing.setAttribute("viewBox", "0 0 24 24");
  drawing.ariaHidden = "true";
  drawing.append(shape);

  const launcher = element("button", { className: "launcher", ariaHasPopup: "dialog", onclick: () => (panel.open ? close() : open()) }, drawing);
  const spinner = element("div", { className: "spinner" });
  const trouble = element("p", { role: "alert" });
  const again = element("button", { className: "again", onclick: () => open() }, words.try_again);
  const cover = element("div", { className: "cover" }, spinner, trouble, again, element("button", { onclick: close }, words.close));
  const panel = element("dialog", { ariaLabel: words.chat, onclose: () => showLauncher() }, cover);
  const host = element("div", { id: "lastword-bubble", lang: look.language });
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLES);
  for (const [name, colour] of Object.entries(look.colours)) host.style.setProperty(name, colour);
  Object.assign(host.attachShadow({ mode: "open" }), { adoptedStyleSheets: [sheet] }).append(launcher, panel);

  let frame = null;
  let isAsking = false;
  let refusals = 0;
  let renewal, loading;

  function hasFocus() {
    return panel.contains(host.shadowRoot.activeElement);
  }

  function showLauncher(hasNews = false) {
    launcher.ariaLabel = launcher.title = panel.open ? words.close : hasNews ? words.open_unread : words.open;
    launcher.ariaExpanded = String(panel.open);
    launcher.classList.toggle("unread", hasNews);
    shape.setAttribute("d", panel.open ? SHAPES.open : SHAPES.closed);
  }

  /** The panel shows the `chat`, or that it is `waiting` for a pass, or that it has `failed` to get one. */
  function show(state) {
    if (state === "chat" && cover.hidden) return;
    const hadFocus = hasFocus();
    cover.hidden = state === "chat";
    spinner.hidden = state !== "waiting";
    again.hidden = state !== "failed";
    trouble.textContent = state === "failed" ? words.unavailable : "";
    if (frame) frame.hidden = state !== "chat";
    if (hadFocus) (state === "chat" ? frame : cover.querySelector("button:not([hidden])")).focus();
  }

  function open() {
    if (!frame || frame.hidden) {
      refusals = 0;
      show("waiting");
      renew();
    }
    // On a phone it covers the page, so it has to keep the focus to itself.
    if (!panel.open) matchMedia(PHONE).matches ? panel.showModal() : panel.show();
    if (frame && !frame.hidden) frame.focus();
    showLauncher();
  }

  function close() {
    panel.close();
    launcher.focus();
  }

  // The passes

  /** Asks the site, which answers with what lastword issued: all of that JSON, or its `url` or `token`. */
  async function askForPass() {
    let issued;
    if (callback) {
      if (typeof window[callback] !== "function") throw new Error(`there is no global function ${callback}`);
      issued = await window[callback]();
    } else issued = await fetch(link, { cache: "no-store", signal: AbortSignal.timeout(WAITING_MS) });
    if (issued instanceof Response) {
      if (!issued.ok) throw new Error(`${issued.url} answered with status ${issued.status}`);
      issued = (await issued.text()).trim();
    }
    if (typeof issued === "string" && /^["{]/.test(issued)) issued = JSON.parse(issued);
    const pass = String(issued?.token ?? issued?.url ?? issued).split("#").at(-1);
    if (!/^[\w-]+\.[\w.-]+$/.test(pass)) throw new Error("the site's answer holds no pass");
    return { pass, lasts: issued.expires_at * 1000 - Date.now() };
  }

  /** With `isEarly`, the old pass still works, so a failure can wait for its end. */
  async function renew(isEarly = false) {
    if (isAsking) return;
    isAsking = true;
    clearTimeout(renewal);
    try {
      const { pass, lasts } = await askForPass();
      give(`${page}#${pass}`);
      if (lasts > SOONEST_RENEWAL_MS) renewal = setTimeout(() => renew(true), Math.min(lasts * RENEWAL_SHARE, LATEST_RENEWAL_MS));
    } catch (error) {
      report(`no pass could be had: ${error.message}`);
      if (!isEarly || refusals) show("failed");
    } finally {
      isAsking = false;
    }
  }

  function give(address) {
    if (frame) {
      frame.contentWindow.location.replace(address);
      if (!loading) show("chat");
      return;
    }
    // It stays covered until it speaks, since a browser's page of error has no button that closes it.
    const properties = { name: "lastword-bubble", title: words.chat, allow: "clipboard-write", hidden: true, src: address };
    frame = panel.appendChild(element("iframe", properties));
    loading = setTimeout(notLoaded, WAITING_MS);
  }

  function loaded() {
    loading = clearTimeout(loading);
    if (again.hidden) show("chat");
  }

  function notLoaded() {
    report(`${page} did not load`);
    frame.remove();
    frame = loading = null;
    show("failed");
  }

  function accepted() {
    refusals = 0;
    if (hasFocus()) frame.contentWindow.focus(); // A frame that was still loading could not take it.
  }

  function refused() {
    if (++refusals < MOST_REFUSALS) return renew();
    report("the chat refuses the site's passes; are they for this account?");
    show("failed");
  }

  addEventListener("message", ({ source, origin, data }) => {
    if (!frame || source !== frame.contentWindow || origin !== page.origin) return;
    if (data?.type === "lastword:loaded") loaded();
    if (data?.type === "lastword:ready") accepted();
    if (data?.type === "lastword:expired") refused();
    if (data?.type === "lastword:answered") showLauncher(!panel.open);
    if (data?.type === "lastword:close") close();
  });

  cover.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  showLauncher();
  if (document.body) document.body.append(host);
  else addEventListener("DOMContentLoaded", () => document.body.append(host));
})(__LOOK__, document.currentScript);
