;; Grows a table without end.
(table $bomb 1 funcref)
(func $launch (type $launch)
  (loop
    (drop (table.grow $bomb (ref.null func) (i32.const 10000)))
    (br 0))
  unreachable)
