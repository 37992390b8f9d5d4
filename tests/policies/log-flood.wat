;; Logs a thousand lines at each launch, and never faults.
(data (i32.const 1024) "flood \1b[2J flood flood flood flood flood flood flood flood flood.")
(func $launch (type $launch) (local $lines i32)
  (loop
    (call $host.log (i32.const 1024) (i32.const 64))
    (br_if 0 (i32.lt_u (local.tee $lines (i32.add (local.get $lines) (i32.const 1))) (i32.const 1000))))
  (global.get $run))
