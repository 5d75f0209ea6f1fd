package files

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A file's id is "<key>-<size>-<milliseconds that the upload took>", and its key is the time at which the upload
// began, then random letters. Its chunks lie under "<key>.<owner's tag>". So the list of a bucket's subjects, which
// the server gives without reading any block, tells all that a sweep or an erase has to know. Numbers are in base 36.
const keyTimeDigits, keyRandomLetters = 9, 20

var idForm = regexp.MustCompile(`^([0-9a-z]{29})-([0-9a-z]{1,10})-([0-9a-z]{1,8})$`)

// Entry is a file as a bucket's list shows it.
type Entry struct {
	// Key names the upload. ID is empty unless it has finished.
	Key, ID string
	// Owner is the [OwnerTag] of the person whose file it is.
	Owner string
	// Stored is when the upload finished, or else when it began.
	Stored time.Time
	Size   int64
}

func newKey(now time.Time) string {
	return fmt.Sprintf("%0*s%s", keyTimeDigits, strconv.FormatInt(now.UnixMilli(), 36), strings.ToLower(rand.Text()[:keyRandomLetters]))
}

func keyTime(key string) time.Time {
	millis, _ := strconv.ParseInt(key[:min(len(key), keyTimeDigits)], 36, 64) // a key that is not ours counts as very old
	return time.UnixMilli(millis)
}

func newID(key string, size int64, now time.Time) string {
	took := max(0, now.Sub(keyTime(key)).Milliseconds())
	return key + "-" + strconv.FormatInt(size, 36) + "-" + strconv.FormatInt(took, 36)
}

func keyOf(id string) string {
	key, _, _ := strings.Cut(id, "-")
	return key
}

func parseID(id string) (Entry, bool) {
	parts := idForm.FindStringSubmatch(id)
	if parts == nil {
		return Entry{}, false
	}
	size, _ := strconv.ParseInt(parts[2], 36, 64) // the form allows only what fits
	took, _ := strconv.ParseInt(parts[3], 36, 64)
	return Entry{Key: parts[1], ID: id, Size: size, Stored: keyTime(parts[1]).Add(time.Duration(took) * time.Millisecond)}, true
}

// nobody is the tag of a file that is no known person's.
const nobody = "nobody"

// OwnerTag returns what marks the files of one person on one account. It doesn't show who that is.
func OwnerTag(channel, account, person string) string {
	if person == "" {
		return nobody
	}
	sum := sha256.Sum256([]byte(channel + "." + account + "." + person))
	return hex.EncodeToString(sum[:12])
}
