/** @import { Backlog, Client, Job, Launch, Queue, Request, Setting, Setup, Verdict, Work } from "./records.js" */

/** A scheduling policy for one GPU. Only `NAME` is required; a hook left out does nothing. */
export class Policy {
  /** Saved state passes only between policies of the same name. */
  static NAME = "";
  static ABOUT = "";
  /** What `--set` may name. @type {Setting[]} */
  static SETTINGS = [];
  /** Handed to a successor's `restore` with the bytes from `save`. */
  static STATE_VERSION = 0;

  /** A `RangeError` rejects the settings: the user sees it, and the previous policy stays. @param {Setup} _setup */
  constructor(_setup) {}

  /** @param {Job} _job */
  jobJoined(_job) {}
  /** Its name, priority, weight, labels or tenant changed. @param {Job} _job */
  jobChanged(_job) {}
  /** @param {number} _job */
  jobLeft(_job) {}
  /** @param {Client} _client */
  clientJoined(_client) {}
  /** @param {number} _job @param {number} _client */
  clientLeft(_job, _client) {}
  /** @param {Queue} _queue */
  queueOpened(_queue) {}
  /** Its held and running launches are gone with it. @param {number} _job @param {number} _queue */
  queueClosed(_job, _queue) {}

  /** The job has work, running or waiting, and had none. @param {number} _job */
  jobBusy(_job) {}
  /** @param {number} _job */
  jobIdle(_job) {}
  /** @param {number} _job @param {number} _queue */
  queueBusy(_job, _queue) {}
  /** @param {number} _job @param {number} _queue */
  queueIdle(_job, _queue) {}
  /**
   * Later work of the queue waits, through an event, for unfinished work of the other.
   * @param {number} _job @param {number} _queue @param {number} _other
   */
  queueWaits(_job, _queue, _other) {}
  /**
   * A thread returned from waiting for the GPU.
   * @param {number} _job @param {number} _client @param {number} _thread
   */
  synchronized(_job, _client, _thread) {}

  /**
   * A launch on a queue in `ask` mode. One that is held waits for `host.release`.
   * @param {Launch} _launch
   * @returns {Verdict}
   */
  launch(_launch) {
    return "run";
  }
  /** A launch is running that this instance did not release by its id. @param {Launch} _launch */
  launchStarted(_launch) {}
  /** Comes in every mode, every 1 to 8 ms for a busy queue. @param {Work} _work */
  completed(_work) {}

  /** A timer from `host.setTimer` is due. @param {number} _token */
  timer(_token) {}
  /** From the application or the operator. @param {number} _job @param {string} _key @param {string} _value */
  hint(_job, _key, _value) {}

  /** The state for a successor of the same name. @returns {Uint8Array} */
  save() {
    return new Uint8Array();
  }
  /** Comes before the live state. @param {number} _version @param {Uint8Array} _saved */
  restore(_version, _saved) {}

  /** The job now holds this much memory on this GPU. @param {number} _job @param {number} _bytes */
  memoryChanged(_job, _bytes) {}
  /** False fails it. Asked only under `--refuse-allocations`. @param {number} _job @param {number} _bytes */
  allowAllocation(_job, _bytes) {
    return true;
  }

  /** The card has this much free. @param {number} _free */
  cardChanged(_free) {}

  /**
   * A swappable job's memory: what could leave the card, what has left it, and what cannot.
   * @param {number} _job @param {number} _onCard @param {number} _offCard @param {number} _fixed
   */
  residencyChanged(_job, _onCard, _offCard, _fixed) {}

  /**
   * The job waits until this much is free, or with zero no longer waits. Comes after `residency.manage`.
   * @param {number} _job @param {number} _bytes
   */
  roomWanted(_job, _bytes) {}

  /** @param {number} _job @param {boolean} _out */
  moveBegan(_job, _out) {}

  /**
   * It held the job's threads for `took`. Unless it is `done`, some or all of the memory is where it was.
   * @param {number} _job @param {boolean} _done @param {number} _took
   */
  moveEnded(_job, _done, _took) {}

  /** A job can have several at once. @param {Request} _request */
  requestBegan(_request) {}
  /** Comes for each that began, before its client or job leaves. @param {number} _job @param {number} _request */
  requestEnded(_job, _request) {}

  /**
   * The queue now has this much pending. Comes before the `completed` and `queueIdle` of the same report.
   * @param {number} _job @param {number} _queue @param {Backlog} _backlog
   */
  pendingChanged(_job, _queue, _backlog) {}

  /** `gpus.others` has a new answer for the job. @param {number} _job */
  gpusChanged(_job) {}
}
