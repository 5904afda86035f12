// Package store reads and writes objects in S3, Google Cloud Storage and Azure Blob Storage.
package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// MaxObject bounds what is read into memory. Nothing larger is written.
	MaxObject   = 16 << 20
	callTimeout = 2 * time.Minute
	// retryTimeout is how long a store may be unavailable before a call fails.
	retryTimeout = 30 * time.Second
)

// ErrNotFound is in the error for an object that does not exist.
var ErrNotFound = errors.New("there is no such object")

// driver is one provider's library. It wraps the errors that no retry fixes in ErrNotFound or a member.Failure.
type driver interface {
	put(ctx context.Context, key string, content []byte) error
	get(ctx context.Context, key string) ([]byte, error)
	list(ctx context.Context, prefix string) ([]string, error)
	remove(ctx context.Context, key string) error
}

// Folder holds objects by name.
type Folder struct {
	driver driver
	prefix string
}

// Open returns the folder at a location. It makes no request.
func Open(location member.Location) (folder Folder, err error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: location.SkipVerify}
	transport.DisableCompression = true
	transport.MaxIdleConnsPerHost = 16
	transport.ResponseHeaderTimeout = time.Minute
	if location.Kind == member.Azure {
		folder.driver, err = newAzure(location, transport)
	} else {
		folder.driver, err = newS3(location, transport)
	}
	if err != nil {
		return folder, member.Fail("InvalidStorage", "the storage cannot be used: %v", err)
	}
	return folder.In(location.Folder), nil
}

// In returns a folder within this one.
func (f Folder) In(name string) Folder {
	return Folder{f.driver, strings.TrimLeft(path.Join("/", f.prefix, name)+"/", "/")}
}

// Put replaces an object as a whole, or not at all.
func (f Folder) Put(ctx context.Context, name string, content []byte) error {
	return retry(ctx, "write "+f.prefix+name, func(ctx context.Context) error { return f.driver.put(ctx, f.prefix+name, content) })
}

// Get reads one byte more than MaxObject at most.
func (f Folder) Get(ctx context.Context, name string) (content []byte, err error) {
	err = retry(ctx, "read "+f.prefix+name, func(ctx context.Context) error {
		content, err = f.driver.get(ctx, f.prefix+name)
		return err
	})
	return content, err
}

// List returns the sorted names that have the prefix, including those in inner folders.
func (f Folder) List(ctx context.Context, prefix string) (names []string, err error) {
	err = retry(ctx, "list "+f.prefix, func(ctx context.Context) error {
		names, err = f.driver.list(ctx, f.prefix+prefix)
		return err
	})
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], f.prefix)
	}
	slices.Sort(names)
	return names, err
}

// Remove counts an object that is not there as removed.
func (f Folder) Remove(ctx context.Context, name string) error {
	err := retry(ctx, "delete "+f.prefix+name, func(ctx context.Context) error { return f.driver.remove(ctx, f.prefix+name) })
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func retry(ctx context.Context, what string, call func(context.Context) error) error {
	start := time.Now()
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 4*time.Second) {
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(callCtx)
		cancel()
		failure, isFinal := errors.AsType[*member.Failure](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case isFinal:
			return member.Fail(failure.Reason, "the store refuses to %s: %v", what, err)
		case errors.Is(err, ErrNotFound):
			return fmt.Errorf("%s: %w", what, err)
		case time.Since(start) > retryTimeout:
			if call, isCall := errors.AsType[*url.Error](err); isCall {
				err = call.Err
			}
			return &member.Failure{Reason: "StoreUnavailable", Message: fmt.Sprintf("the store fails to %s: %v", what, err)}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// classify marks the errors that a retry cannot fix, by the HTTP status and the store's own error code.
func classify(err error, status int, code string) error {
	switch {
	case status == http.StatusNotFound && !strings.Contains(code, "Bucket") && !strings.Contains(code, "Container"):
		return ErrNotFound
	case status == http.StatusInsufficientStorage:
		return member.Fail("StoreFull", "it has no space (%s)", code)
	case status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		return err
	case code == "RequestTimeout" || code == "BadDigest" || code == "ExpiredToken":
		return err
	case status >= http.StatusMultipleChoices && status < http.StatusInternalServerError:
		return member.Fail("StoreRefused", "%s (%d); check the bucket, its region and the credentials", code, status)
	}
	return err
}
