; Inserts into a persistent search tree that a loop carries, so that much survives for a while.
(define (insert node key)
  (if (null? node) (list key '() '())
      (let ((here (car node)) (left (car (cdr node))) (right (car (cdr (cdr node)))))
        (if (= key here) node
            (if (< key here) (list here (insert left key) right)
                (list here left (insert right key)))))))

(define (size node)
  (if (null? node) 0 (+ 1 (+ (size (car (cdr node))) (size (car (cdr (cdr node))))))))

; The generator repeats no number within its period, so every key is new.
(define (fill node keys seed)
  (if (= keys 0) node
      (fill (insert node seed) (- keys 1) (remainder (* seed 48271) 2147483647))))

(print (size (fill '() 80000 1))) ; => 80000
