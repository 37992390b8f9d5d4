;; Evicts a job that has work, and traps once the move has begun.
(func $configure (type $configure) (call $host.manage) (i32.const 0))
(func $job-joined (type $job-joined))
(func $job-busy (type $job-busy) (call $host.evict (local.get 0)))
(func $move-began (type $move-began) unreachable)
