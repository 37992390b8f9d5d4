;; Panics at each launch as the SDKs do, after an action that must not take effect.
(data (i32.const 1024) "panicked: the sky is \1b[31mfalling")
(func $explode
  (call $host.log (i32.const 1024) (i32.const 33))
  unreachable)
(func $launch (type $launch)
  (call $host.set-job-mode (local.get 1) (global.get $closed))
  (call $explode)
  (global.get $hold))
