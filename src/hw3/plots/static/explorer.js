// The explorer's controls and state, shared by the notebook and the page.
import { answerQuery } from "./answer.js";
import { createButton, createHtml, setAttributes } from "./dom.js";
import { Panel } from "./panel.js";
import { buildScene } from "./scenes.js";
import { Table, formatWord } from "./table.js";
import { Timeline } from "./timeline.js";

const VIEW_LABELS = { query: "Query", pca: "PCA map", tsne: "t-SNE map" };
const EXAMPLES = [
  "king",
  "cat dog",
  "king - man + woman",
  "good is to better as bad is to",
  "male-female",
  "verb-tense",
  "country-capital",
  "animals = dog cat horse sheep; colours = red blue green yellow; numbers = two three four five",
  "he to she: nurse teacher dancer secretary doctor lawyer engineer soldier pilot captain",
  "poor to rich: beggar peasant farmer student worker doctor merchant banker prince",
  "small to large: ant mouse cat dog horse elephant whale village city mountain ocean",
  "he to she",
];

/** Return `word` as it must be typed in a query. */
const quoteWord = (word) => (/^[\p{L}\p{N}]+$/u.test(word) ? word : `"${formatWord(word)}"`);

/** Run one query, so that the norms are cached and the code is JIT-compiled before any input. */
function warmUpTable(table) {
  const { query } = answerQuery(table.words[0] ?? "", table);
  if (query) buildScene(query, table, table.lastFrame);
}

export class Explorer {
  tables = new Map();
  /** `progress` is the position in a playback, and `camera` is null until the user pans or zooms. */
  state = { query: "", table: "", compare: "", view: "query", progress: 1, camera: null };

  /** True from a keystroke in the input until the query is committed. */
  isTyping = false;

  /**
   * `onChange` receives each new state, and `onCommit` is called when a query is complete.
   * `hasKernel` says whether missing data can be requested.
   */
  constructor(root, { names, menu, hasKernel, buttons, onChange, onCommit }) {
    Object.assign(this, { names: new Set(names), hasKernel, onChange, onCommit });
    this.input = createHtml("input", {
      type: "text",
      class: "search",
      "aria-label": "Query",
      placeholder: "Type a word, or king - man + woman",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      oninput: () => {
        this.isTyping = true;
        this.setQuery(this.input.value);
      },
      onkeydown: (event) => this.handleInputKey(event),
    });
    this.suggestions = createHtml("span", { class: "suggestions" });
    this.reading = createHtml("span", { class: "reading", role: "status" });
    this.status = createHtml("span", { class: "status", role: "status" });
    this.examples = createHtml("select", {
      "aria-label": "Examples",
      onchange: () => {
        this.commitQuery(() => this.setQuery(this.examples.value));
        this.examples.value = "";
      },
    });
    this.viewButtons = Object.entries(VIEW_LABELS).map(([view, label]) =>
      createHtml(
        "button",
        { type: "button", value: view, onclick: () => this.update({ view }) },
        label,
      ),
    );
    const createMenu = (key, label, prefix, ...first) =>
      createHtml(
        "select",
        { "aria-label": label, onchange: ({ target }) => this.update({ [key]: target.value }) },
        ...first,
        ...Object.entries(menu).map(
          ([name, about]) => new Option(prefix + name + (about && ` (${about})`), name),
        ),
      );
    this.menus = {
      table: createMenu("table", "Table", ""),
      compare: createMenu("compare", "Compare with", "vs ", new Option("Compare", "")),
    };
    for (const select of Object.values(this.menus)) select.hidden = Object.keys(menu).length < 2;
    const fullscreen = createButton("⤢", "Full screen", () =>
      document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen(),
    );
    fullscreen.hidden = !document.fullscreenEnabled;

    this.panels = [0, 1].map(
      (index) =>
        new Panel({
          onSelect: (...words) => this.selectWords(words),
          onMove: (camera) => index === 0 && this.onChange(Object.assign(this.state, { camera })),
        }),
    );
    this.timeline = new Timeline((progress) => this.update({ progress }));
    root.classList.add("hw3-explorer");
    root.append(
      createHtml(
        "div",
        { class: "controls" },
        this.input,
        createHtml(
          "div",
          { class: "toolbar" },
          this.examples,
          createHtml("div", { class: "views" }, ...this.viewButtons),
          ...Object.values(this.menus),
          ...buttons,
          fullscreen,
        ),
      ),
      createHtml("div", { class: "message" }, this.reading, this.status, this.suggestions),
      createHtml("div", { class: "panels" }, ...this.panels.map(({ element }) => element)),
      this.timeline.element,
    );
    setAttributes(root, {
      "data-lm-suppress-shortcuts": "true",
      onkeydown: (event) => {
        event.stopPropagation(); // from the notebook's shortcuts
        if (event.key !== "/" || event.target === this.input) return;
        event.preventDefault();
        this.input.focus();
        this.input.select();
      },
    });
  }

  addTables(encoded) {
    for (const [name, data] of Object.entries(encoded)) {
      if (this.tables.has(name)) {
        this.tables.get(name).addMaps(data);
        continue;
      }
      const table = new Table(data, this.names);
      this.tables.set(name, table);
      globalThis.requestIdleCallback?.(() => warmUpTable(table));
    }
  }

  /** One word stays on a map. Any other query that has a plot switches to its own view. */
  setQuery(query) {
    const table = this.tables.get(this.state.table);
    const kind = table && answerQuery(query, table).query?.kind;
    this.update(kind && kind !== "neighbours" ? { query, view: "query" } : { query });
  }

  selectWords(words) {
    const view = words.length > 1 ? "query" : this.mapName || "query";
    this.commitQuery(() => this.update({ query: words.map(quoteWord).join(", "), view }));
  }

  /** Commit the typed query, then the one that the optional `replaceQuery` callback sets. */
  commitQuery(replaceQuery) {
    this.isTyping = false;
    this.onCommit?.();
    if (!replaceQuery) return this.showSuggestions();
    replaceQuery();
    this.onCommit?.();
  }

  update(changes) {
    const isSameScene = Object.keys(changes).every((key) => key === "progress");
    Object.assign(this.state, isSameScene ? {} : { camera: null }, changes);
    this.status.textContent = "";
    this.render();
    this.onChange(this.state);
  }

  render() {
    const { query, table, compare, view, progress, camera } = this.state;
    if (this.input.value !== query) this.input.value = query;
    this.menus.table.value = table;
    this.menus.compare.value = compare;
    const names = [table, compare].filter(Boolean);
    const tables = names.map((name) => this.tables.get(name));
    const answers = tables.map((data) => data && answerQuery(query, data));
    const canShowTsne = tables.every((data) => data?.maps.tsne);
    const canRequestTsne = this.hasKernel && !tables.some((data) => data?.lastFrame);
    const isMap = view !== "query" || !query.trim();
    this.mapName = !isMap ? "" : view === "tsne" && canShowTsne ? "tsne" : "pca";
    for (const button of this.viewButtons) {
      button.setAttribute("aria-pressed", button.value === (this.mapName || "query"));
      button.hidden = button.value === "tsne" && !canShowTsne && !canRequestTsne;
    }

    this.panels.forEach((panel, index) => {
      panel.element.hidden = !tables[index];
      panel.ranking.hidden = !query.trim();
      if (!tables[index]) return;
      const options = {
        table: tables[index],
        query: answers[index].query,
        mapName: this.mapName,
        progress,
      };
      panel.show({ ...options, title: compare ? names[index] : "", camera: index ? null : camera });
    });
    this.timeline.show(
      tables.filter((data) => data?.lastFrame),
      progress,
    );

    const listNotes = (answer, index) =>
      (answer?.notes ?? []).map((note) => {
        const isShared = answers.every((other) => !other || other.notes.includes(note));
        return (isShared ? "" : `${names[index]}: `) + formatWord(note);
      });
    const notes = new Set(answers.flatMap(listNotes));
    if (this.hasKernel && answers[0]?.missing.length)
      notes.add("Another table in the menu may help.");
    const pending = names.find((name) => !this.tables.has(name));
    if (pending) notes.add(`Waiting for the kernel to load ${pending}…`);
    else if (view === "tsne" && !canShowTsne && canRequestTsne)
      notes.add("Waiting for the kernel to compute t-SNE…");
    if (!query.trim())
      notes.add("Drag to pan, scroll or pinch to zoom, and click a word for its neighbours.");
    [this.answer] = answers;
    const reading = this.answer?.reading
      ? ["Read as ", createHtml("b", {}, this.answer.reading), ". "]
      : [];
    const noteClass = query.trim() ? "note" : undefined;
    this.reading.replaceChildren(
      ...reading,
      createHtml("span", { class: noteClass }, [...notes].join(" ")),
    );
    this.showSuggestions();
    if (tables[0] && tables[0] !== this.examplesTable) this.showExamples(tables[0]);
  }

  /** Offer the examples whose words are all in `table`. */
  showExamples(table) {
    this.examplesTable = table;
    const examples = EXAMPLES.filter((text) => !answerQuery(text, table).missing.length);
    this.examples.replaceChildren(
      new Option("Examples", ""),
      ...examples.map((text) => new Option(text)),
    );
  }

  /** Offer completions of the last word while it is typed, and corrections of an unknown word. */
  showSuggestions() {
    const { query, table: name } = this.state;
    const table = this.tables.get(name);
    const isCompleting = this.isTyping && document.activeElement === this.input;
    const [prefix] = (isCompleting && query.slice(-50).match(/[\p{L}\p{N}]{2,}$/u)) || [];
    const [missing] = this.answer?.missing ?? [];
    const replaceLast = (typed) => (word) => {
      const start = query.toLowerCase().lastIndexOf(typed.toLowerCase());
      return [word, query.slice(0, start) + quoteWord(word) + query.slice(start + typed.length)];
    };
    const completions =
      table && prefix ? table.listCompletions(prefix).map(replaceLast(prefix)) : [];
    const corrections =
      missing && query.toLowerCase().includes(missing.toLowerCase())
        ? table.listCorrections(missing).map(replaceLast(missing))
        : [];
    const choices = [
      ...new Map(missing === prefix || !missing ? [...completions, ...corrections] : corrections),
    ];
    this.completion = prefix && missing === prefix ? choices[0]?.[1] : undefined;
    this.suggestions.replaceChildren(
      ...choices.slice(0, 5).map(([word, text]) =>
        createHtml(
          "button",
          {
            type: "button",
            onclick: () => {
              this.input.focus();
              this.setQuery(text);
            },
          },
          formatWord(word),
        ),
      ),
    );
  }

  /** Tab or Enter completes an unknown last word. Enter commits the query, and Escape clears it. */
  handleInputKey(event) {
    if (event.isComposing || event.shiftKey) return;
    if (event.key === "Escape") this.commitQuery(() => this.setQuery(""));
    if (["Tab", "Enter"].includes(event.key) && this.completion) {
      event.preventDefault();
      this.setQuery(this.completion);
    }
    if (event.key === "Enter") this.commitQuery();
  }
}
