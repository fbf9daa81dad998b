// Find a typed context among the page's rows.

const LETTER = String.raw`[^\s\p{P}\p{S}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]`; // of a script that has spaces
const [STARTS_WORD, ENDS_IN_WORD] = [new RegExp(`^${LETTER}`, "u"), new RegExp(`${LETTER}['’]?$`, "u")];

const nameOf = (row) => row.context.join(" ") || "no context";

// What is left of `typed` before the row's context, or null if it does not end with that context.
function before(typed, row, { tokens }) {
  let rest = tokens === "char" ? typed.replaceAll(" ", "␣") : typed;
  for (const token of [...row.context].reverse()) {
    if (tokens !== "char") rest = rest.trimEnd();
    const spelling = tokens === "subword" ? token.replace(/^([Ġ▁]|##)(?=.)/, "") : token;
    if (!rest.endsWith(spelling)) return null;
    rest = rest.slice(0, -spelling.length);
    const insideWord = ENDS_IN_WORD.test(rest) && STARTS_WORD.test(spelling);
    if (tokens === "space" ? /\S$/.test(rest) : tokens !== "char" && insideWord) return null;
  }
  return tokens === "char" ? rest : rest.trim();
}

// The row of the longest context that the text ends with, and whether that is all of it. Some row has no context.
function lookUp(typed, { rows, text }) {
  const named = rows.findIndex((row) => nameOf(row) === typed);
  if (named >= 0) return { row: named, whole: true };
  const cleaned = text.lowercase ? typed.toLowerCase() : typed;
  let best = { row: -1, left: Infinity };
  for (const [row, candidate] of rows.entries()) {
    const left = before(cleaned, candidate, text)?.length ?? Infinity;
    if (left < best.left) best = { row, left };
  }
  return { row: best.row, whole: best.left === 0 };
}

// The rows whose names hold the text, in any case: first those that start with it, and otherwise commonest first.
function suggestions(typed, { rows, text }, most) {
  const squeezed = (name) => name.toLowerCase().replaceAll(" ", "");
  const wanted = squeezed(text.tokens === "char" ? typed.replaceAll(" ", "␣") : typed);
  const rank = (name) => (name === wanted ? 0 : name.startsWith(wanted) ? 1 : 2);
  return rows
    .map((row, index) => ({ index, name: squeezed(nameOf(row)) }))
    .filter(({ name }) => name.includes(wanted))
    .sort((one, other) => rank(one.name) - rank(other.name))
    .slice(0, most)
    .map(({ index }) => index);
}
