package pretrained

import "github.com/gradc/gradc/internal/bucket"

// Bucket rounds a length up to one of few, since each new size of a function is compiled:
// 8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320 and so on. From 64 on, that
// adds less than a quarter. It is for models in which a mask makes padding exact.
func Bucket(n int) int { return bucket.Round(n) }
