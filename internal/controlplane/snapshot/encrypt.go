package snapshot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"filippo.io/age/armor"
)

const ageFirstLine = "age-encryption.org/"

// Encrypt returns the content as an age file, or as it is if there are no recipients.
func Encrypt(content []byte, recipients []age.Recipient) ([]byte, error) {
	if len(recipients) == 0 {
		return content, nil
	}
	encrypted, err := age.EncryptReader(bytes.NewReader(content), recipients...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(encrypted)
}

// IsEncrypted reads no more than the start.
func IsEncrypted(r *bufio.Reader) bool {
	return beginsWith(r, ageFirstLine) || beginsWith(r, armor.Header)
}

func beginsWith(r *bufio.Reader, prefix string) bool {
	start, _ := r.Peek(len(prefix))
	return string(start) == prefix
}

// Decrypt passes on a file that is not encrypted.
func Decrypt(r io.Reader, identities []age.Identity) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if !IsEncrypted(buffered) {
		return buffered, nil
	}
	if len(identities) == 0 {
		return nil, errors.New("it is encrypted with age: give the file with its key as --identity")
	}
	r = buffered
	if beginsWith(buffered, armor.Header) {
		r = armor.NewReader(buffered)
	}
	plain, err := age.Decrypt(r, identities...)
	if _, isOthers := errors.AsType[*age.NoIdentityMatchError](err); isOthers {
		return nil, errors.New("it is encrypted for another key than those of --identity")
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged, since %w: use another copy", err)
	}
	return plain, nil
}
