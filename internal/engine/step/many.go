package step

// ManyReader is a [Reader] that can read neighbouring rows for less than a Get each.
type ManyReader interface {
	// GetMany is Get for each of the keys, which are in ascending order and have few other keys between them.
	GetMany(keys []string) [][]byte
}

// GetMany reads as a [ManyReader] does, from any reader.
func GetMany(r Reader, keys []string) [][]byte {
	if many, ok := r.(ManyReader); ok {
		return many.GetMany(keys)
	}
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = r.Get(key)
	}
	return values
}
