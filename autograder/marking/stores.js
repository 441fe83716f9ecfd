// Loads answers and saves grades, through the server or in localStorage.
// models.py defines the shape of the data.
// biome-ignore-all lint/correctness/noUnusedVariables: page.html.j2 concatenates the scripts.

const RETRY_DELAY_MS = 1000;
const MAX_KEEPALIVE_LENGTH = 15000; // browsers limit a keepalive body to 64 KiB
const INVALID_REQUEST_STATUSES = [400, 413]; // resending the same body cannot succeed

const formatPoints = (points) => String(Number(points.toFixed(4)));

const sumShares = (items) => items.reduce((sum, item) => sum + item.share, 0);

/** Returns the fraction of the points that `grade` earns under `rubric`, or null if unmarked. */
function computeShare(grade, rubric) {
  if (!grade.items.length) return grade.share;
  const baseShare = grade.share ?? 0;
  const total = baseShare + sumShares(rubric.filter((item) => grade.items.includes(item.id)));
  return Math.min(Math.max(total, 0), Math.max(baseShare, 1));
}

/** Returns a key for what `change` edits: the grade of a group, or the rubric of a question. */
const getTargetKey = ({ cellId, groupKey = "" }) => `${cellId} ${groupKey}`;

class InvalidRequestError extends Error {}

class ServerStore {
  hasServer = true;

  /** Returns the URL of `path`, with `query` added to the page's own lab and token. */
  buildUrl(path, query = {}) {
    return `${path}${location.search}&${new URLSearchParams(query)}`;
  }

  async fetchJson(path, query, options) {
    const response = await fetch(this.buildUrl(path, query), options);
    if (response.ok) return response.json();
    const isInvalid = INVALID_REQUEST_STATUSES.includes(response.status);
    throw new (isInvalid ? InvalidRequestError : Error)(await response.text());
  }

  loadLabView() {
    return this.fetchJson("state");
  }

  loadAnswer(cellId, groupKey) {
    return this.fetchJson("answer", { cellId, groupKey });
  }

  saveChanges(changes) {
    const body = JSON.stringify(changes);
    // A keepalive request completes even if the tab closes.
    const keepalive = body.length < MAX_KEEPALIVE_LENGTH;
    return this.fetchJson("save", {}, { method: "POST", body, keepalive });
  }
}

/** The store of an offline page. Its localStorage entries and CSV columns are stored formats. */
class OfflineStore {
  hasServer = false;

  constructor(data) {
    this.data = data;
  }

  get csvFilename() {
    return `${this.data.labView.lab}-${this.data.marker.replace(" ", "-")}.csv`;
  }

  getStorageKey(cellId, groupKey) {
    return `optlab ${this.data.storageId} ${cellId} ${groupKey}`;
  }

  async loadLabView() {
    const labView = structuredClone(this.data.labView);
    for (const { cellId, groups } of labView.questions) {
      for (const group of groups) {
        const storedJson = localStorage.getItem(this.getStorageKey(cellId, group.key));
        group.grade = JSON.parse(storedJson) ?? group.grade;
      }
    }
    return labView;
  }

  async loadAnswer(cellId, groupKey) {
    const { view, figureIndex } = this.data.answers[cellId][groupKey];
    return { ...view, figureHtml: this.data.figures[figureIndex] };
  }

  async saveChanges(changes) {
    return changes.map(({ cellId, groupKey, previous, grade }) => {
      const storageKey = this.getStorageKey(cellId, groupKey);
      const storedJson = localStorage.getItem(storageKey);
      if (storedJson && storedJson !== JSON.stringify(previous)) {
        const error = "Another tab has changed this. Its mark is shown, and yours was not saved.";
        return { error, group: { grade: JSON.parse(storedJson) } };
      }
      localStorage.setItem(storageKey, JSON.stringify(grade));
      return {};
    });
  }

  /** Returns the text of the file for `optlab mark --import`. csv_import.py parses it. */
  async exportCsv() {
    const rows = [["student", "question", "points", "comment", "marker", "reference"]];
    const { questions } = await this.loadLabView();
    for (const { cellId, maxPoints, rubric, groups } of questions) {
      for (const { key, grade } of groups) {
        const share = computeShare(grade, rubric);
        const points = share === null ? "" : formatPoints(share * maxPoints);
        let reference = `#${key}/${grade.items.join("+")}/${points}/${maxPoints}`;
        if (grade.items.length && grade.share !== null) {
          reference += `/${formatPoints(grade.share * maxPoints)}`;
        }
        for (const studentId of this.data.answers[cellId][key].studentIds) {
          rows.push([studentId, cellId, points, grade.comment, this.data.marker, reference]);
        }
      }
    }
    const lines = rows.map((row) => `${row.map(quoteCsvField).join(",")}\r\n`);
    return `\ufeff${lines.join("")}`; // Excel needs the byte order mark to read UTF-8
  }
}

/** Returns `text` quoted, and escaped so that a spreadsheet does not evaluate it as a formula. */
function quoteCsvField(text) {
  return `"${text.replace(/^[=+@-]/, "'$&").replaceAll('"', '""')}"`;
}

/**
 * Sends changes to `store` in order, and retries each until it is saved or refused. A change
 * supersedes the earlier ones of its target, so `onResult` receives only the last one's result.
 */
class SaveQueue {
  pending = [];
  isSending = false;
  retryReason = ""; // why the last request failed, if it will be retried

  constructor(store, onResult, onStatus) {
    Object.assign(this, { store, onResult, onStatus });
  }

  enqueue(change) {
    this.pending.push(change);
    this.flush();
  }

  async flush() {
    if (this.isSending) return;
    this.isSending = true;
    let batchSize = Infinity;
    while (this.pending.length) {
      this.onStatus();
      const batch = this.pending.slice(0, batchSize);
      try {
        for (const result of await this.store.saveChanges(batch)) this.completeFirst(result);
        this.retryReason = "";
      } catch (error) {
        if (!(error instanceof InvalidRequestError)) await this.waitToRetry(error);
        else if (batch.length === 1) this.completeFirst({ error: error.message, isInvalid: true });
        else batchSize = 1; // to find the invalid change, and save the others
      }
    }
    Object.assign(this, { isSending: false, retryReason: "" });
    this.onStatus();
  }

  /** Removes the first pending change, whose outcome is `result`. */
  completeFirst(result) {
    const change = this.pending.shift();
    const successor = this.pending.find((later) => getTargetKey(later) === getTargetKey(change));
    if (!successor) this.onResult(change, result);
    else if (result.isInvalid) successor.previous = change.previous; // which is still stored
  }

  waitToRetry(error) {
    // fetch rejects with a TypeError when it cannot connect.
    this.retryReason = error instanceof TypeError ? "Is optlab mark still running?" : error.message;
    this.onStatus();
    return new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  }
}
