;; Logs 128 MiB at once.
(func $launch (type $launch)
  (drop (memory.grow (i32.const 2048)))
  (call $host.log (i32.const 131072) (i32.const 0x8000000))
  (global.get $run))
