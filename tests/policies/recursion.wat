;; Recurses without end at each launch.
(func $descend (result i32) (i32.add (call $descend) (i32.const 1)))
(func $launch (type $launch) (call $descend))
