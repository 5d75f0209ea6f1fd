package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/chatweir/chatweir/internal/testkit/rig"
	"github.com/chatweir/chatweir/internal/testkit/wait"
	"github.com/chatweir/chatweir/schemas"
)

// callMedia calls the API for files on demo.main as the operator, and copies the answer to out.
func callMedia(n *rig.Node, method, path string, body io.Reader, out io.Writer) error {
	token, err := os.ReadFile(filepath.Join(n.Dir, "data", "console-token"))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(n.T.Context(), method, "http://"+n.HTTP+"/api/v1/media"+path+"?channel=demo&account=main", body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		refusal, _ := io.ReadAll(response.Body) // the status says enough
		return fmt.Errorf("%s: %s", response.Status, refusal)
	}
	_, err = io.Copy(out, response.Body)
	return err
}

func upload(n *rig.Node, content io.Reader) (file schemas.Media, err error) {
	var answer strings.Builder
	if err := callMedia(n, http.MethodPost, "", content, &answer); err != nil {
		return file, err
	}
	return file, json.Unmarshal([]byte(answer.String()), &file)
}

func download(n *rig.Node, id string, out io.Writer) error {
	return callMedia(n, http.MethodGet, "/"+id, nil, out)
}

func TestAnUploadThatACrashCutShortLeavesNothing(t *testing.T) {
	slowStoreTest(t)
	n := rig.Start(t, storeConfig)
	source, feed := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := upload(n, source)
		ended <- err
	}()
	_, err := feed.Write(make([]byte, 1<<20))
	rig.Must(t, err)
	wait.Until(t, "chunks to be stored", func() bool { return diskOf(n).Media > 0 })
	n.Kill()
	if rig.Must(t, feed.Close()); <-ended == nil {
		t.Fatal("the upload succeeded")
	}
	n.Start()
	wait.Until(t, "the chunks to go", func() bool { return diskOf(n).Media == 0 })
}

func TestAFileIsOnEveryNodeOfACluster(t *testing.T) {
	slowStoreTest(t)
	servers := rig.StartServers(t, 3)
	yaml := storeConfig + fmt.Sprintf("nats: {url: %q, replicas: 3, sync: assumed}", servers.URL())
	first, second := rig.Start(t, yaml, servers.URL()), rig.Start(t, yaml, servers.URL())
	reply, err := first.Conn.Request("chatweir.upload.demo.main", nil, time.Minute)
	rig.Must(t, err)
	var offer schemas.UploadAnswer
	rig.Must(t, json.Unmarshal(reply.Data, &offer))

	// The address goes to the node that did not sign it.
	content := noise(700 << 10)
	address := strings.NewReplacer(first.HTTP, second.HTTP, second.HTTP, first.HTTP).Replace(offer.UploadURL)
	response, err := http.Post(address, "text/plain", strings.NewReader(content))
	rig.Must(t, err)
	defer response.Body.Close()
	var file schemas.Media
	if err := json.NewDecoder(response.Body).Decode(&file); err != nil || file.ID == "" {
		t.Fatalf("the upload is answered with %s, %v", response.Status, err)
	}
	for _, n := range []*rig.Node{first, second} {
		var got strings.Builder
		if rig.Must(t, download(n, file.ID, &got)); got.String() != content {
			t.Errorf("%d bytes came back, which are not the file's %d", got.Len(), len(content))
		}
	}
}

var transferMiB = flag.Int64("transfer.mib", 50, "size of each file in BenchmarkTransfers")

// memoryMiB reads a line of the process's status, such as VmRSS.
func memoryMiB(n *rig.Node, line string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.PID()))
	if err != nil {
		n.T.Skip("this needs Linux's /proc")
	}
	kib, err := strconv.ParseFloat(regexp.MustCompile(line + `:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
	rig.Must(n.T, err)
	return kib / 1024
}

// BenchmarkTransfers uploads twenty files at once and downloads them again, while another chat exchanges texts.
func BenchmarkTransfers(b *testing.B) {
	n := rig.Start(b, storeConfig)
	replies := make(chan struct{}, 1)
	n.Platform().Script(func(schemas.Part) *schemas.ConnectorAnswer {
		replies <- struct{}{}
		return &schemas.ConnectorAnswer{Status: schemas.AttemptSent}
	})
	texts := 0
	medianLatency := func(while func(done int) bool) float64 {
		var latencies []time.Duration
		for pace := time.Tick(50 * time.Millisecond); len(latencies) == 0 || while(len(latencies)); <-pace {
			texts++
			began := time.Now()
			n.Publish("demo.other", rig.DM(fmt.Sprint(texts), "ada", "hello"))
			<-replies
			latencies = append(latencies, time.Since(began))
		}
		slices.Sort(latencies)
		return latencies[len(latencies)/2].Seconds() * 1000
	}
	idle := medianLatency(func(done int) bool { return done < 60 })
	memoryBefore := memoryMiB(n, "VmRSS")

	b.SetBytes(2 * 20 * *transferMiB << 20)
	var busy float64
	for b.Loop() {
		var transfers errgroup.Group
		for i := range 20 {
			transfers.Go(func() error {
				file, err := upload(n, io.LimitReader(rand.NewChaCha8([32]byte{byte(i)}), *transferMiB<<20))
				if err != nil {
					return err
				}
				return download(n, file.ID, io.Discard)
			})
		}
		ended := make(chan error, 1)
		go func() { ended <- transfers.Wait() }()
		busy = medianLatency(func(int) bool { return len(ended) == 0 })
		rig.Must(b, <-ended)
	}
	b.ReportMetric(memoryMiB(n, "VmHWM")-memoryBefore, "MiB-added")
	b.ReportMetric(idle, "ms-idle-text")
	b.ReportMetric(busy, "ms-busy-text")
}
