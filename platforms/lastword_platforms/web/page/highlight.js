// Colours code. A language is a list of patterns, its keywords and its constants.
//
// A pattern that has begun always matches, if need be up to the end of the line or the code. So the
// time is linear, and code that is cut short has the colours that it will keep.

import { h } from "./dom.js";

/** Past this, code has no colours. */
const COLOURED_CHARACTERS = 100_000;
/** Code is drawn in chunks of about this size, so that only the last is worked on while it grows. */
const CHUNK_CHARACTERS = 1000;

const SLASHES = ["comment", /\/\/.*/];
const STARS = ["comment", /\/\*[^]*?(?:\*\/|$)/];
const HASH = ["comment", /(?<!\S)#.*/];
const DOUBLE = ["string", /"(?:[^"\\\n]|\\[^])*"?/];
const SINGLE = ["string", /'(?:[^'\\\n]|\\[^])*'?/];
const QUOTED = ["string", /(?<!\w)'[^'\n]*'?/]; // It is not an apostrophe, and has no escapes.
const CHARACTER = ["string", /'(?:\\[^'\n]{1,9}|\\'|[^'\\\n])'/];
const TICKS = ["string", /`(?:[^`\\]|\\[^])*`?/];
const TRIPLE = ["string", /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)/];
const ANNOTATION = ["call", /@[A-Za-z_][\w.]*/];
const VARIABLE = ["name", /\$\{?\w+\}?/];
const NUMBER = ["constant", /\d\w*(?:\.\d\w*)*/];
const WORD = ["word", /[\p{L}_$][\p{L}\p{N}_$]*/u];
const DASHED_WORD = ["word", /[\p{L}_][\p{L}\p{N}_.-]*/u];
const C_LIKE = [SLASHES, STARS, DOUBLE, CHARACTER, NUMBER, WORD];

const CONTROL = "break case continue default else for if return switch while";
const CLASSES = `${CONTROL} catch class do enum finally import new private protected public static this throw try`;

// With `keys`, a word or a string before one of those marks is a name.
const LANGUAGES = {
  "javascript js jsx mjs cjs node typescript ts tsx": {
    patterns: [SLASHES, STARS, DOUBLE, SINGLE, TICKS, ANNOTATION, NUMBER, WORD],
    keywords: `${CLASSES} as async await const declare delete export extends from function implements in instanceof
      interface let namespace of readonly satisfies super type typeof var void yield`,
    constants: "true false null undefined NaN Infinity",
  },
  "python py python3": {
    patterns: [["comment", /#.*/], TRIPLE, DOUBLE, SINGLE, ANNOTATION, NUMBER, WORD],
    keywords: `and as assert async await break case class continue def del elif else except finally for from global if
      import in is lambda match nonlocal not or pass raise return try while with yield`,
    constants: "True False None self",
  },
  "java kotlin kt scala groovy csharp cs c# dart swift": {
    patterns: [TRIPLE, ANNOTATION, ...C_LIKE],
    keywords: `${CLASSES} abstract as async await bool boolean byte char const def double extends extension final float
      foreach fun func guard implements in int interface internal is let long namespace object override package
      protocol readonly record sealed string struct super throws using val var void when`,
    constants: "true false null nil",
  },
  "c h cpp c++ cc hpp objc": {
    patterns: [["keyword", /#[a-z]+/], ...C_LIKE],
    keywords: `${CLASSES} auto bool char const constexpr delete double extern float goto inline int long namespace
      override short signed sizeof struct template typedef typename union unsigned using virtual void volatile`,
    constants: "true false NULL nullptr",
  },
  "go golang": {
    patterns: [["string", /`[^`]*`?/], ...C_LIKE],
    keywords: `${CONTROL} chan const defer fallthrough func go goto import interface map package range select struct type var`,
    constants: "true false nil iota",
  },
  "rust rs": {
    patterns: C_LIKE,
    keywords: `as async await break const continue crate dyn else enum fn for if impl in let loop match mod move mut pub
      ref return static struct super trait type unsafe use where while`,
    constants: "true false self None",
  },
  php: {
    patterns: [SLASHES, STARS, HASH, DOUBLE, SINGLE, VARIABLE, NUMBER, WORD],
    keywords: `${CLASSES} as const echo elseif extends fn foreach function implements interface match namespace require use`,
    constants: "true false null",
  },
  "ruby rb": {
    patterns: [HASH, DOUBLE, SINGLE, ["name", /@+\w*/], NUMBER, WORD],
    keywords: "and begin case class def do else elsif end ensure if in module not or raise require rescue return then unless until when while yield",
    constants: "true false nil self",
  },
  "bash sh shell zsh console dockerfile docker powershell ps1": {
    patterns: [HASH, DOUBLE, QUOTED, VARIABLE, ["constant", /(?<!\S)--?[A-Za-z][\w-]*/], DASHED_WORD],
    keywords: `case do done elif else esac exit export fi for function if in local return source then until while
      ADD ARG CMD COPY ENTRYPOINT ENV EXPOSE FROM RUN USER WORKDIR`,
  },
  "sql postgresql postgres mysql sqlite": {
    patterns: [["comment", /--.*/], STARS, ["string", /'[^']*'?/], NUMBER, WORD],
    keywords: `add all alter and as asc begin between by case commit create default delete desc distinct drop else end
      exists foreign from full group having in index inner insert interval into is join key left like limit not offset
      on or order outer over partition primary references returning right select set table then union unique update
      values view when where with`,
    constants: "true false null",
    ignoresCase: true,
  },
  "json jsonc json5": { patterns: [SLASHES, DOUBLE, NUMBER, WORD], constants: "true false null", keys: ":" },
  "yaml yml": { patterns: [HASH, DOUBLE, QUOTED, NUMBER, DASHED_WORD], constants: "true false null", keys: ":" },
  "toml ini env dotenv": { patterns: [HASH, DOUBLE, QUOTED, NUMBER, DASHED_WORD], constants: "true false", keys: "=" },
  "css scss less": {
    patterns: [STARS, DOUBLE, SINGLE, ["keyword", /@[\w-]+/], ["constant", /#\w+/], NUMBER, DASHED_WORD],
    keys: ":",
  },
  "html xml svg vue": {
    patterns: [["comment", /<!--[^]*?(?:-->|$)/], ["keyword", /<[/!?]?[\w:-]+|\/?>/], ["string", /(?<==)"[^"]*"?/], DASHED_WORD],
    keys: "=",
  },
  "diff patch": { patterns: [["string", /(?<!.)\+.*/], ["keyword", /(?<!.)-.*/], ["call", /(?<!.)@@.*/]] },
};

const grammars = new Map(
  Object.entries(LANGUAGES).flatMap(([names, { patterns, keywords = "", constants = "", ...rest }]) => {
    const kinds = (words, kind) => words.split(/\s+/).map((word) => [word, kind]);
    const grammar = {
      ...rest,
      token: new RegExp(patterns.map(([, { source }]) => `(${source})`).join("|"), "gu"),
      kinds: patterns.map(([kind]) => kind),
      words: new Map([...kinds(keywords, "keyword"), ...kinds(constants, "constant")]),
    };
    return names.split(" ").map((name) => [name, grammar]);
  }),
);

let latest = { code: "", chunks: [] };

function kindOf(found, { kinds, words, keys, ignoresCase }) {
  const kind = kinds[found.indexOf(found[0], 1) - 1];
  const end = found.index + found[0].length;
  const following = found.input.slice(end, end + 2);
  if (keys && (kind === "word" || kind === "string") && following.replace(/^ /, "").startsWith(keys)) return "name";
  if (kind !== "word") return kind;
  return words.get(ignoresCase ? found[0].toLowerCase() : found[0]) ?? (following.startsWith("(") ? "call" : "");
}

function lineEnd(code, from) {
  return code.indexOf("\n", from) + 1 || code.length;
}

/** The lines from `start` on. They end between tokens, so the next chunk needs nothing of them. */
function chunkAt(code, start, grammar) {
  const parts = [];
  let [done, end] = [start, lineEnd(code, start + CHUNK_CHARACTERS)];
  const coloured = code.slice(0, COLOURED_CHARACTERS);
  if (grammar) grammar.token.lastIndex = start;
  for (let found; (found = grammar?.token.exec(coloured)) && found.index < end; ) {
    const [kind, after] = [kindOf(found, grammar), found.index + found[0].length];
    if (after >= end) end = lineEnd(code, after);
    if (!kind) continue;
    parts.push(code.slice(done, found.index), h("span", { className: kind }, found[0]));
    done = after;
  }
  return { end, view: h("span", { className: "lines" }, parts, code.slice(done, end)) };
}

/** The code as chunks of lines, in which each token is a span whose class is its kind. */
export function highlighted(code, language = "") {
  const grammar = grammars.get(language.toLowerCase());
  const hasGrown = latest.grammar === grammar && code.startsWith(latest.code);
  const chunks = hasGrown ? latest.chunks.slice(0, -1) : [];
  for (let start; (start = chunks.at(-1)?.end ?? 0) < code.length; ) chunks.push(chunkAt(code, start, grammar));
  latest = { code, grammar, chunks };
  return chunks.map(({ view }) => view);
}
