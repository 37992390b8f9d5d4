;; Returns 128 MiB of saved state.
(data (i32.const 1024) "\00\00\02\00" "\00\00\00\08")
(func $save (type $save)
  (drop (memory.grow (i32.const 2048)))
  (i32.const 1024))
