package marks

import (
	"crypto/sha256"
	"encoding/hex"
)

// Hash returns 32 hex digits that are the same in every release.
func Hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// ShortHash returns the first eight digits of [Hash].
func ShortHash(data []byte) string { return Hash(data)[:8] }
