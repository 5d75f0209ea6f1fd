package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// openInput opens a file of events, or stdin for "-". size is -1 if it is not known.
func (a *app) openInput(path string) (_ io.ReadCloser, size int64, _ error) {
	if path == "-" {
		return io.NopCloser(a.In), -1, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, fmt.Errorf("%w\nName a file of events, or - for stdin", err)
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file, info.Size(), nil
	} else if err == nil && info.IsDir() {
		file.Close()
		return nil, 0, usagef("%s is a folder; name a file of events, or - for stdin", path)
	}
	return file, -1, nil
}

// input returns what source holds, as UTF-8 without a byte order mark. Its reads end with ctx, which those of stdin would not.
func (a *app) input(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() { // it ends with its source, or else with the process
		_, err := io.Copy(writer, transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
		writer.CloseWithError(err)
	}()
	return reader
}
