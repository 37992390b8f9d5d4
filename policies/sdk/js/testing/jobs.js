// Jobs and queues come, change and go.
/** @import { Policy } from "../policy.js" */
/** @import { Attributes } from "./world.js" */
import { options, text } from "./checks.js";
import { WithRequests } from "./requests.js";

/**
 * One instance of a policy, which is `policy`, and the machine that it sees.
 * @template {Policy} P
 * @extends {WithRequests<P>}
 */
export class FakeHost extends WithRequests {
  /**
   * A job joins, with one client and one idle queue.
   * @param {Partial<Omit<Attributes, "name">>} details
   */
  join(name = "", details = {}) {
    const defaults = { priority: 0, weight: 100, user: 0, tenant: "", labels: {} };
    const attributes = { name: text("the name", name), ...options(details, defaults) };
    const world = this.world;
    const [job, client] = [world.newId(), world.newId()];
    world.jobs.set(job, { attributes, client, mode: "open", otherGpus: [], gpuTime: 0, wait: 0, longestWait: 0 });
    this.call("jobJoined", this.#record(job));
    world.clients++;
    this.call("clientJoined", { id: client, job, name });
    this.openQueue(job);
    return job;
  }

  /** What is left out stays as it is. @param {number} job @param {Partial<Attributes>} to */
  change(job, to) {
    const state = this.world.job(job);
    state.attributes = options(to, state.attributes);
    this.call("jobChanged", this.#record(job));
  }

  /** Its queues close, its requests end, and it leaves. @param {number} job */
  leave(job) {
    const client = this.world.job(job).client;
    for (const { queue } of this.world.queuesOf(job)) this.closeQueue(queue.id);
    this.endRequests(job, client);
    this.world.clients--;
    this.call("clientLeft", job, client);
    this.endRequests(job, 0);
    this.call("jobLeft", job);
    this.world.jobs.delete(job);
  }

  /** @param {number} job @param {string[]} gpus */
  setOtherGpus(job, gpus) {
    this.world.job(job).otherGpus = [...gpus].sort();
    this.call("gpusChanged", job);
  }

  /** @param {number} job @param {{cudaPriority?: number, thread?: number}} details */
  openQueue(job, details = {}) {
    const client = this.world.job(job).client;
    const queue = { id: this.world.newId(), client, job, ...options(details, { thread: 1, cudaPriority: 0 }) };
    this.world.queues.set(queue.id, { queue, isBusy: false, pending: { launches: 0, time: 0 }, held: [], running: [] });
    this.call("queueOpened", { ...queue });
    return queue.id;
  }

  /** @param {number} queue */
  closeQueue(queue) {
    const state = this.world.queue(queue);
    this.drain(state);
    this.call("queueClosed", state.queue.job, queue);
    this.world.queues.delete(queue);
  }

  /** @param {number} id */
  #record(id) {
    const { name, user, priority, weight, labels } = this.world.job(id).attributes;
    return { id, name, user, priority, weight, labels: new Map(Object.entries(labels)) };
  }
}
