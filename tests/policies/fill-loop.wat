;; Few instructions, each of which is a lot of work.
(func $launch (type $launch)
  (drop (memory.grow (i32.const 256)))
  (loop
    (memory.fill (i32.const 131072) (i32.const 1) (i32.const 0x1000000))
    (memory.copy (i32.const 131072) (i32.const 0) (i32.const 0x1000000))
    (br 0))
  unreachable)
