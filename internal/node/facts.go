package node

import (
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/script"
)

// facts are what a server says of itself. A field is empty if it would not say.
type facts struct {
	runID      string
	mode       string // standalone, cluster or sentinel
	role       string // master or slave
	policy     string // of eviction; "noeviction" too if memory is unlimited
	uptime     time.Duration
	serverTime time.Time
	denial     error // why it would not say

	replicas      []string // addresses of those online
	prompt        int      // how many of them keep up
	history       string   // its replication ID
	formerHistory string   // that of the primary from which it was promoted
	successor     string   // a replica that has been promoted beside it

	// What others have seen. A Cluster remembers a primary's replicas. Elsewhere clients leave a mark.
	assigned       int
	assignedDenial error
	marked         script.Mark
}

func (f *facts) parse(info string) {
	unlimited := false
	for line := range strings.Lines(info) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch key {
		case "run_id":
			f.runID = value
		case "redis_mode", "server_mode":
			f.mode = value
		case "role":
			f.role = value
		case "master_replid":
			f.history = value
		case "master_replid2":
			f.formerHistory = value
		case "maxmemory_policy":
			f.policy = value
		case "maxmemory":
			unlimited = value == "0"
		case "uptime_in_seconds":
			seconds, _ := strconv.ParseInt(value, 10, 32)
			f.uptime = time.Duration(max(seconds, 0)) * time.Second
		case "server_time_usec":
			micros, _ := strconv.ParseInt(value, 10, 64)
			f.serverTime = time.UnixMicro(micros)
		default:
			if strings.HasPrefix(key, "slave") {
				f.parseReplica(value)
			}
		}
	}
	if unlimited {
		f.policy = "noeviction"
	}
}

// parseReplica reads "ip=10.0.0.2,port=6379,state=online,offset=42,lag=0".
func (f *facts) parseReplica(line string) {
	replica := map[string]string{}
	for field := range strings.SplitSeq(line, ",") {
		key, value, _ := strings.Cut(field, "=")
		replica[key] = value
	}
	if replica["state"] != "online" {
		return
	}
	f.replicas = append(f.replicas, net.JoinHostPort(replica["ip"], replica["port"]))
	if lag := replica["lag"]; lag == "0" || lag == "1" { // A replica reports once a second.
		f.prompt++
	}
}

// parseNodes counts the replicas of the node that gave a reply to CLUSTER NODES.
func (f *facts) parseNodes(nodes string) {
	for line := range strings.Lines(nodes) {
		if id, rest, _ := strings.Cut(line, " "); strings.Contains(rest, " myself,") {
			f.assigned = strings.Count(nodes, " "+id+" ") // Only a replica's line has an ID after a space.
		}
	}
}
