;; Closes every job and queue, and again whenever it gets the chance.
(func $job-joined (type $job-joined) (call $host.set-job-mode (local.get 0) (global.get $closed)))
(func $job-busy (type $job-busy) (call $host.set-job-mode (local.get 0) (global.get $closed)))
(func $queue-busy (type $queue-busy) (call $host.set-queue-mode (local.get 1) (i32.const 1) (global.get $closed)))
