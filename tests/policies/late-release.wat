;; Holds every launch for 90% of the time that the watchdog allows.
(global $delay (mut i64) (i64.const 0))
(func $configure (type $configure)
  (global.set $delay (i64.div_u (i64.mul (local.get 11) (i64.const 9)) (i64.const 10)))
  (i32.const 0))
(func $launch (type $launch)
  (call $host.set-timer (i32.wrap_i64 (local.get 0)) (global.get $delay))
  (global.get $hold))
(func $timer (type $timer) (call $host.release (i64.extend_i32_u (local.get 0))))
