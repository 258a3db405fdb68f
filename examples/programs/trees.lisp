; Builds and counts short-lived trees, while a large one stays alive.
(define (tree depth)
  (if (= depth 0) '() (cons (tree (- depth 1)) (tree (- depth 1)))))

(define (count node)
  (if (null? node) 0 (+ 1 (+ (count (car node)) (count (cdr node))))))

(define (count-trees trees total)
  (if (= trees 0) total (count-trees (- trees 1) (+ total (count (tree 12))))))

(define kept (tree 19))
(print (count-trees 300 0)) ; => 1228500
(print (count kept)) ; => 524287
