;; Opens the first job for 200 µs in each 10 ms.
(global $first (mut i32) (i32.const 0))
(func $job-joined (type $job-joined)
  (if (i32.eqz (global.get $first)) (then (global.set $first (local.get 0)) (call $timer (i32.const 0)))))
(func $timer (type $timer)
  (call $host.set-job-mode (global.get $first) (select (i32.const 1) (global.get $closed) (local.get 0)))
  (call $host.set-timer (i32.eqz (local.get 0)) (select (i64.const 200000) (i64.const 9800000) (local.get 0))))
