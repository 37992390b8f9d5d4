;; Declares 4,096 settings whose strings all share one block of 512 KiB: 6 GiB, if they were copied.
(data (i32.const 1040) "\00\00\02\00" "\00\10\00\00")
(func $describe (type $describe) (local $at i32)
  (drop (memory.grow (i32.const 16)))
  (loop
    (i64.store offset=131072 (local.get $at) (i64.const 0x00080000_00040000))
    (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i32.const 98304))))
  (i32.const 1024))
