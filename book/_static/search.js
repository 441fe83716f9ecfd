// The search page: ranks the SECTIONS of booktools/search_index.py by BM25 over their fields.
// Sphinx defines `Stemmer` and `stopwords`; book.js defines `WORD_PATTERN` and `highlightWords`.
// In the index, a NUL character delimits each formula.
const FIELD_WEIGHTS = { title: 3, names: 1.5, chapter: 0.6, text: 1 };
const APPENDIX_WEIGHT = 0.5; // a chapter explains what a lab or the API only mentions
const MAX_RESULTS = 40;
const MAX_QUERY_WORDS = 20;
const EXCERPT_WORD_COUNT = 36;
const STOP_WORDS = new Set([
  ...stopwords,
  ..."an can do does from how i my what when where which why".split(" "),
]);

const stemmer = new Stemmer();
const stemCache = new Map();

/** Return `word` in lower case, without diacritics, apostrophes or a possessive ending. */
function normalizeWord(word) {
  return word
    .toLowerCase()
    .normalize("NFKD")
    .replace(/\p{M}|['’]s$|['’]/gu, "")
    .replaceAll("ł", "l");
}

/** Return the stem of `word`. The spellings -ise and -ize have the same stem. */
function getStem(word) {
  if (!stemCache.has(word)) {
    const americanSpelling = normalizeWord(word).replace(/(?<=..[iy])s(?=e|ing|ation)/, "z");
    stemCache.set(word, stemmer.stemWord(americanSpelling));
  }
  return stemCache.get(word);
}

/** Return the words of `text`, excluding formulas. */
function splitWords(text) {
  return text.replace(/\0[^\0]*\0/g, " ").match(WORD_PATTERN) ?? [];
}

/** Return each adjacent pair of `words` joined, so "minibatch" matches "mini-batch". */
function makeBigrams(words) {
  return words.slice(1).map((word, i) => normalizeWord(words[i]) + word);
}

/** Return the stems of the words and bigrams of `text`. */
function extractTerms(text) {
  const words = splitWords(text);
  return [...words, ...makeBigrams(words)].map(getStem);
}

const indexedSections = SECTIONS.map((section) => {
  const fields = Object.keys(FIELD_WEIGHTS).map((field) => [field, extractTerms(section[field])]);
  return { ...section, terms: Object.fromEntries(fields) };
});
const vocabulary = new Set(stemCache.values());
const meanTextLength =
  indexedSections.reduce((sum, { terms }) => sum + terms.text.length, 0) / indexedSections.length;
const typicalLengths = { title: 6, names: 20, chapter: 6, text: meanTextLength };

/** Return the BM25 score of each section, treating the set `queryTerms` as synonyms. */
function scoreSections(queryTerms) {
  const scores = indexedSections.map(({ terms }) => {
    let score = 0;
    for (const [field, weight] of Object.entries(FIELD_WEIGHTS)) {
      const count = terms[field].filter((term) => queryTerms.has(term)).length;
      score +=
        (weight * count) / (count + 0.6 + (0.6 * terms[field].length) / typicalLengths[field]);
    }
    return score;
  });
  const inverseDocumentFrequency = Math.log(
    1 + indexedSections.length / (1 + scores.filter(Boolean).length),
  );
  return scores.map((score) => score * inverseDocumentFrequency);
}

/** Return the stem of `word` if it is indexed, otherwise the stems of its completions. */
function expandPrefix(word) {
  if (vocabulary.has(getStem(word))) return [getStem(word)];
  return SECTIONS.flatMap(({ title, text }) => splitWords(`${title} ${text}`))
    .filter((candidate) => normalizeWord(candidate).startsWith(normalizeWord(word)))
    .map(getStem);
}

/**
 * Return the `sections` that match the most words of `query`, best first, and the `queryTerms`.
 * `isPartial` is true if no section matches every word.
 */
function searchSections(query) {
  const allWords = splitWords(query).slice(0, MAX_QUERY_WORDS);
  const contentWords = allWords.filter((word) => !STOP_WORDS.has(normalizeWord(word)));
  const words = contentWords.length ? contentWords : allWords;
  const bigrams = makeBigrams(words).map(getStem);
  const termsByWord = words.map(
    (word, i) => new Set([...expandPrefix(word), bigrams[i - 1], bigrams[i]]),
  );
  const scoresByWord = termsByWord.map(scoreSections);
  const scoresByBigram = bigrams.map((bigram) =>
    scoreSections(new Set([bigram])).map((score) => 2 * score),
  );
  const queryTerms = new Set(termsByWord.flatMap((terms) => [...terms]));
  const candidates = indexedSections.map((section, i) => {
    const matchCount = scoresByWord.filter((scores) => scores[i]).length;
    const baseScore = [...scoresByWord, ...scoresByBigram].reduce(
      (sum, scores) => sum + scores[i],
      0,
    );
    // For the query "Newton's method", rank that title above "Quasi-Newton methods".
    const titleWords = splitWords(section.title).filter((word) => !/^\d+$/.test(word));
    const titleCoverage =
      titleWords.filter((word) => queryTerms.has(getStem(word))).length / (titleWords.length || 1);
    const pageWeight = section.isChapter ? 1 : APPENDIX_WEIGHT;
    return { section, matchCount, score: baseScore * (1 + titleCoverage ** 2 / 2) * pageWeight };
  });
  const maxMatchCount = Math.max(1, ...candidates.map(({ matchCount }) => matchCount));
  const sections = candidates
    .filter(({ matchCount }) => matchCount === maxMatchCount)
    .sort((a, b) => b.score - a.score)
    .map(({ section }) => section);
  return { sections, queryTerms, isPartial: maxMatchCount < words.length };
}

/** Return the set of a section's words that match `queryTerms`, in lower case and unstemmed. */
function findMatchedWords({ title, text }, queryTerms) {
  const words = splitWords(`${title} ${text}`);
  const bigramMatches = makeBigrams(words).flatMap((bigram, i) =>
    queryTerms.has(getStem(bigram)) ? words.slice(i, i + 2) : [],
  );
  const matches = [...words.filter((word) => queryTerms.has(getStem(word))), ...bigramMatches];
  return new Set(matches.map((word) => word.toLowerCase()).filter((word) => !STOP_WORDS.has(word)));
}

/**
 * Return the window of `text` with the most distinct `matchedWords`. It begins at the start of a
 * sentence if one is near.
 */
function extractExcerpt(text, matchedWords) {
  const tokens = text.match(/(?:\0[^\0]*\0|\S)+/g) ?? [];
  const stemsByToken = tokens.map((token) =>
    splitWords(token.toLowerCase())
      .filter((word) => matchedWords.has(word))
      .map(getStem),
  );
  const windowScores = stemsByToken.map(
    (stems, i) =>
      stems.length && new Set(stemsByToken.slice(i, i + EXCERPT_WORD_COUNT / 2).flat()).size,
  );
  const bestIndex = windowScores.indexOf(Math.max(...windowScores));
  const isSentenceStart = (i) => i <= 0 || /[.?…]$/.test(tokens[i - 1]);
  let start = Math.max(bestIndex, 0);
  while (!isSentenceStart(start) && bestIndex - start < EXCERPT_WORD_COUNT / 3) start--;
  const end = start + EXCERPT_WORD_COUNT;
  return [!isSentenceStart(start) && "…", ...tokens.slice(start, end), end < tokens.length && "…"]
    .filter(Boolean)
    .join(" ");
}

function createElement(tagName, properties, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Return `text` as a list of strings and span.math elements, for MathJax to typeset. */
function renderText(text) {
  return text
    .split("\0")
    .map((part, i) => (i % 2 ? createElement("span", { className: "math" }, part) : part));
}

function renderResult(section, queryTerms) {
  const matchedWords = findMatchedWords(section, queryTerms);
  const parameters = new URLSearchParams({ mark: [...matchedWords].join(" ") });
  const href = section.url.replace("#", `?${parameters}#`);
  const excerpt = extractExcerpt(section.text, matchedWords);
  const item = createElement(
    "li",
    {},
    createElement("a", { href }, ...renderText(section.title)),
    createElement("small", {}, ...renderText(section.chapter)),
    createElement("p", { className: "context" }, ...renderText(excerpt)),
  );
  highlightWords(item, matchedWords);
  return item;
}

function formatSummary(sectionCount, isPartial) {
  if (!sectionCount) return "No section has these words.";
  const subject = sectionCount === 1 ? "section has" : "sections have";
  const summary = `${sectionCount} ${subject} ${isPartial ? "some of " : ""}these words.`;
  return sectionCount > MAX_RESULTS ? `${summary} Here are the best ${MAX_RESULTS}.` : summary;
}

const query = new URLSearchParams(location.search).get("q") ?? "";
const searchInput = document.querySelector(".bd-search-container input");
searchInput.value = query;
searchInput.focus();
if (query.trim()) {
  const { sections, queryTerms, isPartial } = searchSections(query);
  const items = sections.slice(0, MAX_RESULTS).map((section) => renderResult(section, queryTerms));
  const container = document.getElementById("search-results");
  container.append(
    createElement("p", { className: "search-summary" }, formatSummary(sections.length, isPartial)),
    createElement("ul", { className: "search" }, ...items),
  );
  window.MathJax?.typesetPromise?.();
}
