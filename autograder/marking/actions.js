// Handles user input. Every change goes through `commitChanges`, so it is saved and can be undone.

const MAX_RUBRIC_ITEMS = 9; // one for each digit key
const FRACTIONS = { "½": " 1/2", "¼": " 1/4", "¾": " 3/4" };

const saveQueue = new SaveQueue(store, handleSaveResult, renderSaveStatus);
let undoStack = []; // each element is the list of changes that one action made
let changeCount = 0;

// Changes and undo

/** Returns the change that sets `fields` in the grade of `group`, in the current question. */
function createGradeChange(group, fields) {
  return {
    cellId: state.question.cellId,
    groupKey: group.key,
    previous: group.grade,
    grade: { ...group.grade, ...fields },
  };
}

function invertChange(change) {
  const field = change.rubric ? "rubric" : "grade";
  return { ...change, [field]: change.previous, previous: change[field] };
}

/** Applies `change` to the page's state at once, and queues it to be saved. */
function applyChange(change) {
  changeCount++;
  if (change.rubric) findQuestion(change.cellId).rubric = change.rubric;
  else Object.assign(findGroup(change), { grade: change.grade, reviewNotice: "" });
  saveQueue.enqueue(change);
}

/** Applies `changes` as one undoable action. */
function commitChanges(...changes) {
  showError("");
  undoStack.push(changes);
  changes.forEach(applyChange);
  renderGrade();
}

function updateGrade(fields) {
  commitChanges(createGradeChange(state.group, fields));
}

/** Records the result of `change`. After a refusal, its target has the stored value again. */
function handleSaveResult(change, { error, group, rubric }) {
  const targetKey = getTargetKey(change);
  const target = findTarget(change) ?? {};
  if (change.rubric) target.rubric = rubric ?? change.previous;
  else if (error) Object.assign(target, group ?? { grade: change.previous });

  const hadRefusal = state.refusals.delete(targetKey);
  if (error) {
    const refusal = { change, error };
    state.refusals.set(targetKey, refusal);
    undoStack = undoStack
      .map((changes) => changes.filter((other) => getTargetKey(other) !== targetKey))
      .filter((changes) => changes.length);
    if (target === state.group && state.commentEdit) state.commentEdit.refusal = refusal;
    else if (target === state.group) getElement("comment").value = target.grade.comment;
  }
  if (target === state.question || (error && target === state.group)) renderGrade();
  else if (error || hadRefusal) renderRefusals();
}

function renderRefusals() {
  renderErrors();
  renderProgress();
  renderShortcuts();
  renderSaveStatus();
}

function dismissRefusal(targetKey) {
  state.refusals.delete(targetKey);
  renderRefusals();
}

function undoLastAction() {
  const changes = undoStack.pop()?.filter(findTarget);
  if (!changes?.length) return;
  changes.map(invertChange).forEach(applyChange);
  const question = findQuestion(changes[0].cellId);
  const defaultGroup = question === state.question ? state.group : question.groups[0];
  showGroup(question, findGroup(changes[0]) ?? defaultGroup);
}

// Navigation

function showNextUnmarked() {
  const [next] = listRemainingGroups();
  if (next) showGroup(...next);
}

function showAdjacentGroup(offset) {
  const { groups } = state.question;
  const group = groups[groups.indexOf(state.group) + offset];
  if (group) showGroup(state.question, group);
}

function showQuestion(question) {
  showGroup(
    question,
    question.groups.find((group) => !isDone(question, group)) ?? question.groups[0],
  );
}

function showFirstRefusal() {
  const refusal = [...state.refusals.values()].find(({ change }) => findTarget(change));
  if (!refusal) return;
  const question = findQuestion(refusal.change.cellId);
  showGroup(question, findGroup(refusal.change) ?? question.groups[0]);
}

function showNextQuestion() {
  const { questions } = state;
  const question = questions[(questions.indexOf(state.question) + 1) % questions.length];
  if (question) showQuestion(question);
}

function toggleNames() {
  state.showNames = !state.showNames;
  renderNames();
}

// Grading

function getSelectedItems() {
  return state.question.rubric.filter((item) => state.group.grade.items.includes(item.id));
}

/**
 * Toggles the item at `index`. A positive item replaces the typed mark. A negative item deducts
 * from the typed mark or the other items, or from full marks if there are neither.
 */
function toggleRubricItem(index) {
  const item = state.question.rubric[index];
  if (!item) return;
  const selected = getSelectedItems();
  const items = selected.includes(item)
    ? selected.filter((other) => other !== item)
    : [...selected, item];
  let { share } = state.group.grade;
  if (item.share > 0) share = null;
  else if (item.share < 0 && selected.every((other) => other.share === 0)) share ??= 1;
  updateGrade({ share, items: items.map(({ id }) => id) });
}

function gradeAndAdvance(fields) {
  updateGrade(fields);
  showNextUnmarked();
}

/** Selects the positive rubric items if they sum to full marks, and otherwise sets the share. */
function giveFullMarks() {
  const items = state.question.rubric.filter((item) => item.share > 0);
  const sumsToOne = Math.abs(sumShares(items) - 1) < 1e-9;
  gradeAndAdvance(
    sumsToOne ? { share: null, items: items.map((item) => item.id) } : { share: 1, items: [] },
  );
}

/** Returns the current manual grade, with the automatic share if the group is unmarked. */
function getDisplayedGrade() {
  const { grade, automaticShare } = state.group;
  return isMarked(state.group) ? grade : { ...grade, share: automaticShare };
}

/** Copies the displayed score, and the comment to each group that has none of its own. */
function applyGradeToSameDiagnosis() {
  const grade = getDisplayedGrade();
  const groups = [state.group, ...findGroupsWithSameDiagnosis()];
  const changes = groups.map((group) =>
    createGradeChange(group, { ...grade, comment: group.grade.comment || grade.comment }),
  );
  commitChanges(...changes);
  showNextUnmarked();
}

// The points input

/** Returns the number in `text`, such as 1.5, 1,5, 1½, 1 1/2 or −1, or NaN if there is none. */
function parsePoints(text) {
  const plain = text
    .replace(/[½¼¾]/, (symbol) => FRACTIONS[symbol])
    .replace("−", "-")
    .replace(",", ".")
    .trim();
  if (/^-?\d*\.?\d+$/.test(plain)) return Number(plain);
  const [, sign, integer = 0, numerator, denominator] =
    plain.match(/^(-?) *(?:(\d+) +)?(\d+) *\/ *([1-9]\d*)$/) ?? [];
  return (sign ? -1 : 1) * (Number(integer) + numerator / denominator);
}

/** Returns why `text` is not a valid mark out of `maxPoints`, or "" if it is. */
function getPointsError(text, maxPoints) {
  const points = parsePoints(text);
  const limit = formatPoints(maxPoints);
  if (!(points >= 0 && points <= maxPoints)) return `“${text}” is not a mark from 0 to ${limit}.`;
  // On a question of 4 points, 3/4 may mean 3 out of 4. 1/2 is always a half.
  const [, numerator, denominator] = text.match(/^(\d+) *\/ *(\d+)$/) ?? [];
  const isHalf = numerator === "1" && denominator === "2";
  if (Number(denominator) !== maxPoints || isHalf || points * maxPoints === points) return "";
  return `“${text}” is ambiguous on a question of ${limit} points. Type ${numerator} or ${formatPoints(points)}.`;
}

function focusPointsInput() {
  getElement("points").focus();
  getElement("points").select();
}

/** Saves the points input, and returns whether it was valid. An empty input removes the score. */
function commitPointsInput() {
  const text = getElement("points").value.trim();
  const { maxPoints } = state.question;
  const error = text && getPointsError(text, maxPoints);
  showError(error);
  if (error) return false;
  // The input shows rounded points, so an unedited value keeps its exact share.
  const isChanged = text ? text !== formatEnteredPoints() : isMarked(state.group);
  const share = text ? parsePoints(text) / (maxPoints || 1) : null;
  const deductions = text ? getSelectedItems().filter((item) => item.share < 0) : [];
  if (isChanged) updateGrade({ share, items: deductions.map(({ id }) => id) });
  return true;
}

function cancelPointsInput() {
  getElement("points").value = formatEnteredPoints();
  showError("");
}

function handlePointsSubmit(event) {
  event.preventDefault();
  const hasPoints = getElement("points").value.trim() !== "";
  if (!commitPointsInput()) return;
  getElement("points").blur();
  if (hasPoints) showNextUnmarked();
}

// The comment input

function handleCommentFocus() {
  state.commentEdit = { initialComment: state.group.grade.comment, refusal: null };
  renderCommentSuggestions();
}

function handleCommentBlur() {
  state.commentEdit = null;
  getElement("comment").value = state.group.grade.comment;
  getElement("suggestions").replaceChildren();
}

/**
 * Shows and saves `comment`, and returns the change, if any. After a refusal, the rest of the edit
 * only updates the refusal's text: saving it would overwrite a comment that the marker has not seen.
 */
function setComment(comment) {
  const refusal = state.commentEdit?.refusal;
  if (getElement("comment").value !== comment) getElement("comment").value = comment;
  if (refusal) {
    refusal.change = { ...refusal.change, grade: { ...refusal.change.grade, comment } };
    renderErrors();
  }
  if (refusal || comment === state.group.grade.comment) return null;
  const change = createGradeChange(state.group, { comment });
  commitChanges(change);
  return change;
}

/** Saves each keystroke, and merges the keystrokes of one edit into one undo step. */
function handleCommentInput() {
  const [lastChange] = undoStack.at(-1) ?? [];
  const change = setComment(getElement("comment").value);
  if (change && state.commentEdit) {
    const { lastKeystroke } = state.commentEdit;
    const isContinued = lastKeystroke && lastChange === lastKeystroke;
    const merged = { ...change, previous: (isContinued ? lastChange : change).previous };
    undoStack.splice(isContinued ? -2 : -1, 2, [merged]);
    state.commentEdit.lastKeystroke = merged;
  }
  renderCommentSuggestions();
}

/** Restores the comment from before the edit, as an action that can be undone. */
function cancelCommentInput() {
  if (state.commentEdit && !state.commentEdit.refusal) setComment(state.commentEdit.initialComment);
}

function handleCommentKeyDown(event) {
  const options = [...getElement("suggestions").children];
  const selectedIndex = options.findIndex((option) => option.ariaSelected === "true");
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const nextOption = offset && options[selectedIndex + offset];
  if (nextOption) {
    for (const option of options) option.ariaSelected = String(option === nextOption);
  } else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    if (selectedIndex >= 0) setComment(options[selectedIndex].textContent);
    getElement("comment").blur();
  } else {
    return;
  }
  event.preventDefault();
  event.stopPropagation();
}

// The rubric editor

function openRubricEditor() {
  const { rubric, maxPoints } = state.question;
  const emptyItem = { id: "", share: 0, text: "" };
  const inputs = [...rubric, emptyItem, emptyItem].slice(0, MAX_RUBRIC_ITEMS).flatMap((item) => [
    createElement("input", {
      name: item.id,
      value: item.id && formatPoints(item.share * maxPoints),
      ariaLabel: "Points",
      placeholder: "Points",
    }),
    createElement("input", {
      value: item.text,
      ariaLabel: "Sentence",
      placeholder: "A sentence for the student",
    }),
  ]);
  getElement("editor-items").replaceChildren(...inputs);
  getElement("editor-error").textContent = "";
  getElement("editor").showModal();
}

function handleRubricSubmit(event) {
  event.preventDefault();
  const { cellId, maxPoints, rubric: previous } = state.question;
  const inputs = [...getElement("editor-items").children];
  const rubric = [];
  for (let index = 0; index < inputs.length; index += 2) {
    const [pointsInput, textInput] = inputs.slice(index, index + 2);
    const points = parsePoints(pointsInput.value);
    const text = textInput.value.trim();
    if (!text) continue;
    if (!(Math.abs(points) <= maxPoints)) {
      const limit = formatPoints(maxPoints);
      getElement("editor-error").textContent =
        `The points of “${text}” must be from −${limit} to ${limit}, got “${pointsInput.value}”.`;
      return;
    }
    // The input shows rounded points, so an unedited item keeps its exact share.
    const oldItem = previous.find((item) => item.id === pointsInput.name);
    const isUnedited = oldItem && formatPoints(oldItem.share * maxPoints) === formatPoints(points);
    const share = isUnedited ? oldItem.share : points / (maxPoints || 1);
    const id = pointsInput.name || `i${crypto.getRandomValues(new Uint32Array(1))[0]}`;
    rubric.push({ id, share, text });
  }
  getElement("editor").close();
  commitChanges({ cellId, previous, rubric });
}

// Keyboard shortcuts

const SHORTCUTS = [
  { label: "Enter", key: "enter", description: "next", action: showNextUnmarked },
  { label: "F", key: "f", description: "full marks", action: giveFullMarks },
  {
    label: "0",
    key: "0",
    description: "no marks",
    action: () => gradeAndAdvance({ share: 0, items: [] }),
  },
  {
    label: "K",
    key: "k",
    description: "keep this mark",
    action: () => gradeAndAdvance(getDisplayedGrade()),
    isEnabled: () =>
      state.question.isCode ||
      state.group.reviewNotice !== "" ||
      hasRefusal(state.question, state.group),
  },
  {
    label: "A",
    key: "a",
    description: "all with this diagnosis",
    action: applyGradeToSameDiagnosis,
    isEnabled: () => state.question.isCode,
  },
  { label: "M", key: "m", description: "mark", action: focusPointsInput },
  { label: "C", key: "c", description: "comment", action: () => getElement("comment").focus() },
  { label: "U", key: "u", description: "undo", action: undoLastAction },
  { label: "←", key: "arrowleft", description: "back", action: () => showAdjacentGroup(-1) },
  { label: "→", key: "arrowright", description: "on", action: () => showAdjacentGroup(1) },
  { label: "Q", key: "q", description: "next question", action: showNextQuestion },
  { label: "N", key: "n", description: "names", action: toggleNames },
  {
    label: "E",
    key: "e",
    description: "edit the rubric",
    action: openRubricEditor,
    isEnabled: () => store.hasServer,
  },
];

const isShortcutEnabled = (shortcut) => shortcut.isEnabled?.() ?? true;

function handleKeyDown(event) {
  if (getElement("editor").open || !state.group) return;
  if (event.target.matches("input, textarea")) {
    if (event.key !== "Escape" || event.isComposing) return;
    if (event.target.id === "points") cancelPointsInput();
    else cancelCommentInput();
    event.target.blur();
    return;
  }
  // Digits are matched by physical key, because a French keyboard needs Shift for them.
  let key = event.code.match(/^Digit(\d)$/)?.[1] ?? event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) key = key === "z" ? "u" : "";
  const shortcut = SHORTCUTS.filter(isShortcutEnabled).find((candidate) => candidate.key === key);
  if (event.altKey || !(shortcut || /^[1-9]$/.test(key))) return;
  event.preventDefault();
  // Auto-repeat must not grade anything, nor may a key grade an answer that is not yet displayed.
  const isNavigation = key.startsWith("arrow");
  if (!isNavigation && (event.repeat || !state.answer)) return;
  if (shortcut) shortcut.action();
  else toggleRubricItem(Number(key) - 1);
}

// Loading and downloading

/** Loads what another tab, formgrader or `optlab grade` has changed, unless an edit is under way. */
async function reloadQuestions() {
  const initialChangeCount = changeCount;
  const hadPendingChanges = saveQueue.pending.length > 0;
  const { questions } = await store.loadLabView();
  const isEditing = document.activeElement.matches("input, textarea") || getElement("editor").open;
  if (state.group && (isEditing || hadPendingChanges || changeCount !== initialChangeCount)) return;
  const cellId = state.question?.cellId;
  state.questions = questions;
  getElement("workspace").hidden = !questions.length;
  const currentGroup = findGroup({ cellId, groupKey: state.group?.key });
  if (!questions.length) renderProgress();
  else if (currentGroup) await showGroup(findQuestion(cellId), currentGroup);
  else showQuestion(questions.find((question) => !isQuestionDone(question)) ?? questions[0]);
}

async function downloadCsv() {
  const href = URL.createObjectURL(new Blob([await store.exportCsv()], { type: "text/csv" }));
  createElement("a", { href, download: store.csvFilename }).click();
  getElement("download").blur();
}

// Start-up

getElement("points").onchange = commitPointsInput;
getElement("points-form").onsubmit = handlePointsSubmit;
getElement("comment").onfocus = handleCommentFocus;
getElement("comment").onblur = handleCommentBlur;
getElement("comment").oninput = handleCommentInput;
getElement("comment").onkeydown = handleCommentKeyDown;
getElement("editor").onsubmit = handleRubricSubmit;
getElement("editor-cancel").onclick = () => getElement("editor").close();
getElement("download").hidden = store.hasServer;
getElement("download").onclick = downloadCsv;
document.onkeydown = handleKeyDown;
window.onfocus = () => reloadQuestions().catch(() => {}); // the server may be restarting
window.onbeforeunload = (event) => {
  if (saveQueue.pending.length || state.refusals.size) event.preventDefault();
};
window.onpagehide = () => {
  if (saveQueue.pending.length) store.saveChanges(saveQueue.pending);
};
reloadQuestions().catch((error) => showError(error.message));
