;; Sets a timer of no length whenever one fires.
(func $job-joined (type $job-joined) (call $host.set-timer (i32.const 1) (i64.const 0)))
(func $timer (type $timer) (call $host.set-timer (i32.const 1) (i64.const 0)))
