;; Moves a job the other way as soon as it has moved.
(func $configure (type $configure) (call $host.manage) (i32.const 0))
(func $job-joined (type $job-joined))
(func $job-busy (type $job-busy) (call $host.evict (local.get 0)))
(func $move-ended (type $move-ended) (call $host.restore (local.get 0)) (call $host.evict (local.get 0)))
