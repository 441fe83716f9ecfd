// Holds the page's state and renders it. Only HTML that Python has sanitised goes into innerHTML.
// biome-ignore-all lint/correctness/noUnusedVariables: page.html.j2 concatenates the scripts.

const PREFETCH_COUNT = 4;
const MAX_CACHED_ANSWERS = 100;
const MAX_COMMENT_SUGGESTIONS = 8;

const getElement = (id) => document.getElementById(id);

const offlineData = JSON.parse(getElement("offline-data").textContent);
const store = offlineData ? new OfflineStore(offlineData) : new ServerStore();
const state = {
  questions: [],
  question: null,
  group: null,
  answer: null, // of the current group; null until it is displayed
  showNames: false,
  inputError: "",
  refusals: new Map(), // the {change, error} of each refused save, by target key
  commentEdit: null, // while the comment has focus: {initialComment, lastKeystroke, refusal}
};
const answerCache = new Map();

const isMarked = (group) => group.grade.share !== null || group.grade.items.length > 0;
const hasRefusal = ({ cellId }, group) =>
  state.refusals.has(getTargetKey({ cellId, groupKey: group.key }));
const isDone = (question, group) =>
  isMarked(group) && !group.reviewNotice && !hasRefusal(question, group);
const isQuestionDone = (question) => question.groups.every((group) => isDone(question, group));

const findQuestion = (cellId) => state.questions.find((question) => question.cellId === cellId);

function findGroup({ cellId, groupKey }) {
  return findQuestion(cellId)?.groups.find((group) => group.key === groupKey);
}

/** Returns the question or group that `change` edits, or undefined if a reload has removed it. */
const findTarget = (change) => (change.rubric ? findQuestion(change.cellId) : findGroup(change));

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Returns a cached promise of the answer of `group`. It resolves to null if loading fails. */
function getAnswer(question, group) {
  const cacheKey = `${question.cellId} ${group.key}`;
  if (!answerCache.has(cacheKey)) {
    const answer = store.loadAnswer(question.cellId, group.key).catch(() => {
      answerCache.delete(cacheKey);
      return null;
    });
    answerCache.set(cacheKey, answer);
    if (answerCache.size > MAX_CACHED_ANSWERS) answerCache.delete(answerCache.keys().next().value);
  }
  return answerCache.get(cacheKey);
}

/**
 * Returns the [question, group] pairs that are not done, starting after the current group and
 * wrapping around. Those of the current question come first.
 */
function listRemainingGroups() {
  const pairs = state.questions.flatMap((question) =>
    question.groups.map((group) => [question, group]),
  );
  const index = pairs.findIndex(([, group]) => group === state.group);
  const rotated = [...pairs.slice(index + 1), ...pairs.slice(0, Math.max(index, 0))];
  const remaining = rotated.filter((pair) => !isDone(...pair));
  return [
    ...remaining.filter(([question]) => question === state.question),
    ...remaining.filter(([question]) => question !== state.question),
  ];
}

/** Returns the other unmarked groups of the current question that have the current diagnosis. */
function findGroupsWithSameDiagnosis() {
  return state.question.groups.filter(
    (group) =>
      group !== state.group && group.diagnosis === state.group.diagnosis && !isMarked(group),
  );
}

/** Makes `group` of `question` current, displays its answer and prefetches the next answers. */
async function showGroup(question, group) {
  if (question !== state.question) {
    getElement("statement").innerHTML = question.statementHtml;
    getElement("model-answer").innerHTML = question.modelAnswerHtml;
    getElement("marker-notes").innerHTML = question.markerNotesHtml;
  }
  Object.assign(state, { question, group, answer: null, inputError: "" });
  getElement("workspace").dataset.groupKey = "";
  getElement("comment").value = group.grade.comment;
  renderGrade();
  for (const id of ["answer", "figure", "files", "names"]) getElement(id).replaceChildren();
  const answer = await getAnswer(question, group);
  if (group !== state.group) return;
  if (!answer) {
    getElement("answer").textContent = "Waiting for optlab mark…";
    setTimeout(() => {
      if (group === state.group && !state.answer) showGroup(question, group);
    }, RETRY_DELAY_MS);
    return;
  }
  state.answer = answer;
  renderAnswer();
  getElement("workspace").dataset.groupKey = group.key; // tests and benchmarks wait for this
  for (const pair of listRemainingGroups().slice(0, PREFETCH_COUNT)) getAnswer(...pair);
}

function renderAnswer() {
  const { answerHtml, figureHtml, otherGrades } = state.answer;
  getElement("answer").innerHTML = answerHtml;
  getElement("figure").innerHTML = figureHtml;
  if (otherGrades.length) {
    const text = `Another copy of this answer has its own mark: ${otherGrades.join(", ")}.`;
    getElement("answer").prepend(createElement("p", { className: "muted" }, text));
  }
  for (const link of getElement("answer").querySelectorAll("a")) link.target = "_blank";
  getElement("answer-panel").scrollTop = 0;
  renderNames();
}

/** Shows or hides the students' names, and the filenames, which can contain a name. */
function renderNames() {
  const { studentId, studentNames, filenames } = state.answer;
  getElement("names").textContent = state.showNames ? studentNames.join(", ") : "";
  const createLink = (filename) =>
    store.hasServer
      ? createElement("a", { href: store.buildUrl("file", { studentId, filename }) }, filename)
      : createElement("span", {}, filename);
  const files = state.showNames
    ? filenames.map(createLink)
    : [createElement("span", {}, `${filenames.length} (N lists them)`)];
  getElement("files").replaceChildren(
    ...(filenames.length ? ["Files sent with it:", ...files] : []),
  );
}

/** Renders everything that depends on the current grade or rubric. */
function renderGrade() {
  renderScore();
  renderRubric();
  renderPosition();
  showMessage("review-notice", state.group.reviewNotice);
  renderErrors();
  renderProgress();
  renderShortcuts();
}

function renderScore() {
  const { maxPoints, rubric, isCode } = state.question;
  const { grade, automaticShare } = state.group;
  const manualShare = computeShare(grade, rubric);
  const isAutomatic = manualShare === null && isCode;
  const share = isAutomatic ? automaticShare : manualShare;
  getElement("score").replaceChildren(
    createElement("b", {}, share === null ? "–" : formatPoints(share * maxPoints)),
    ` of ${formatPoints(maxPoints)}${isAutomatic ? ", from the grader" : ""}`,
  );
  getElement("points").value = formatEnteredPoints();
}

/** Returns the points that were typed for the current group, or "" if there are none. */
function formatEnteredPoints() {
  const { share } = state.group.grade;
  return share === null ? "" : formatPoints(share * state.question.maxPoints);
}

function renderRubric() {
  const buttons = state.question.rubric.map((item, index) =>
    createElement(
      "button",
      {
        ariaPressed: String(state.group.grade.items.includes(item.id)),
        tabIndex: -1,
        onclick: () => toggleRubricItem(index),
      },
      createElement("kbd", {}, index + 1),
      // An edited item has no HTML until the server responds.
      createElement("span", item.html ? { innerHTML: item.html } : { textContent: item.text }),
      createElement("b", {}, formatPoints(item.share * state.question.maxPoints)),
    ),
  );
  getElement("rubric").replaceChildren(...buttons);
}

function renderPosition() {
  const { question, group } = state;
  const parts = [`Answer ${question.groups.indexOf(group) + 1} of ${question.groups.length}`];
  if (group.studentCount > 1) parts.push(`from ${group.studentCount} students`);
  const similarCount = question.isCode ? findGroupsWithSameDiagnosis().length : 0;
  if (similarCount) parts.push(`${similarCount} more to do with this diagnosis`);
  getElement("position").textContent = parts.join(" · ");
}

function renderShortcuts() {
  const buttons = SHORTCUTS.filter(isShortcutEnabled).map(({ label, description, action }) =>
    createElement(
      "button",
      { onclick: action, tabIndex: -1 },
      createElement("kbd", {}, label),
      ` ${description}`,
    ),
  );
  getElement("shortcuts").replaceChildren(...buttons);
}

function renderProgress() {
  const buttons = state.questions.map((question) => {
    const doneCount = question.groups.filter((group) => isDone(question, group)).length;
    const button = createElement(
      "button",
      {
        ariaCurrent: String(question === state.question),
        tabIndex: -1,
        onclick: () => showQuestion(question),
      },
      `${question.title} `,
      createElement("small", {}, `${doneCount}/${question.groups.length}`),
    );
    button.style.setProperty("--progress", `${(100 * doneCount) / question.groups.length}%`);
    return button;
  });
  getElement("questions").replaceChildren(...buttons);
  getElement("done").hidden = !state.questions.every(isQuestionDone);
  getElement("done").textContent = store.hasServer
    ? "Everything is marked. Stop optlab mark with Ctrl-C, and run optlab export."
    : "Everything is marked. Download your marks, and send the file to your instructor.";
}

/** Lists the question's other comments that contain the typed text, the most frequent first. */
function renderCommentSuggestions() {
  const query = getElement("comment").value.toLowerCase();
  const counts = new Map();
  for (const group of state.question.groups) {
    const { comment } = group.grade;
    if (group !== state.group && comment && comment.toLowerCase().includes(query)) {
      counts.set(comment, (counts.get(comment) ?? 0) + 1);
    }
  }
  const options = [...counts.keys()]
    .sort((a, b) => counts.get(b) - counts.get(a))
    .slice(0, MAX_COMMENT_SUGGESTIONS)
    .map((text) => createElement("li", { textContent: text, onmousedown: () => setComment(text) }));
  getElement("suggestions").replaceChildren(...options);
}

function renderSaveStatus() {
  const refusalCount = state.refusals.size;
  let [className, content] = ["", "Saved"];
  if (saveQueue.retryReason) {
    className = "failed";
    content = `Not saved. ${saveQueue.retryReason} Keep this tab open: it will try again.`;
  } else if (saveQueue.isSending) {
    [className, content] = ["pending", "Saving…"];
  } else if (refusalCount) {
    const text = `${refusalCount} ${refusalCount === 1 ? "change" : "changes"} not saved`;
    className = "failed";
    content = createElement("button", { onclick: showFirstRefusal, tabIndex: -1 }, text);
  }
  getElement("save-status").className = className;
  getElement("save-status").replaceChildren(content);
}

/** Returns the values in the refused `change` as text, so that the marker can enter them again. */
function describeChange({ cellId, grade, rubric }) {
  if (rubric) return `the rubric ${rubric.map((item) => `“${item.text}”`).join(", ")}`;
  const { maxPoints = 0, rubric: currentRubric = [] } = findQuestion(cellId) ?? {};
  const share = computeShare(grade, currentRubric);
  const score =
    share === null ? "no mark" : `${formatPoints(share * maxPoints)} of ${formatPoints(maxPoints)}`;
  return grade.comment ? `${score}, with the comment “${grade.comment}”` : score;
}

/** Shows the input error, and each refusal whose target is current or no longer exists. */
function renderErrors() {
  const lines = state.inputError ? [state.inputError] : [];
  for (const [targetKey, { change, error }] of state.refusals) {
    const target = findTarget(change);
    if (target && target !== state.group && target !== state.question) continue;
    const onclick = () => dismissRefusal(targetKey);
    const button = createElement("button", { onclick, tabIndex: -1 }, "Dismiss");
    lines.push(
      createElement("span", {}, `${error} You entered ${describeChange(change)}. `, button),
    );
  }
  getElement("error").replaceChildren(...lines);
  getElement("error").hidden = !lines.length;
}

/** Shows `text` in the element `id`, or hides the element if `text` is empty. */
function showMessage(id, text) {
  Object.assign(getElement(id), { textContent: text, hidden: !text });
}

function showError(text) {
  state.inputError = text;
  renderErrors();
}
