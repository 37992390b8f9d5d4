// A fake host, for testing a policy natively and in virtual time.
//
// A test plays the applications. Each call tells the policy what the real host would, in the same order, and applies
// its actions. There is no watchdog and no limit on the policy; `cugate simulate` has those.
//
//     const fake = new FakeHost(Turns, { slice: "4ms" });
//     const job = fake.join("train", { weight: 70 });
//     fake.busy(job);
//     fake.run(80 * MILLISECOND);
//     assert.equal(fake.gpuTime(job), 80 * MILLISECOND);
//
// | file in testing/ | what a test can do and see |
// | --- | --- |
// | base.js | Start a policy, call any hook, and read modes, GPU time, the log and metrics |
// | work.js | Launch work, finish it, and let time pass |
// | requests.js | Begin and end requests, and give hints |
// | jobs.js | Let jobs and queues come, change and go |

export { FakeHost } from "./testing/jobs.js";
