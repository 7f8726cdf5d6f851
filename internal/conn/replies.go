package conn

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/internal/safety"
)

// Fields are the named values of a reply. One that the server left out is empty.
type Fields map[string]string

// Int returns a field as a number, or 0.
func (f Fields) Int(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

// Fields reads a reply that is a map, or a list of names and values.
func (c Command) Fields() Fields {
	fields := Fields{}
	switch reply := c.Val().(type) {
	case map[any]any:
		for name, value := range reply {
			fields[fmt.Sprint(name)] = fmt.Sprint(value)
		}
	case []any:
		for i := 1; i < len(reply); i += 2 {
			fields[fmt.Sprint(reply[i-1])] = fmt.Sprint(reply[i])
		}
	}
	return fields
}

// Info is what some sections of INFO say.
type Info struct {
	Fields
	Replicas []string // addresses
	Prompt   int      // how many of them acknowledge writes
}

// ParseInfo reads sections of INFO. One that the server refuses is left out.
func ParseInfo(sections ...Command) (Info, error) {
	info := Info{Fields: Fields{}}
	for _, section := range sections {
		text, err := section.Text()
		if err != nil && (!IsReply(err) || isPassing(err) || says(err, "NOAUTH", "WRONGPASS")) {
			return info, err
		}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			if strings.HasPrefix(name, "slave") && strings.HasPrefix(value, "ip=") {
				info.addReplica(value)
			} else if value != "" {
				info.Fields[name] = value
			}
		}
	}
	return info, nil
}

// addReplica reads "ip=10.0.0.2,port=6379,state=online,offset=42,lag=0".
func (info *Info) addReplica(line string) {
	replica := Fields{}
	for field := range strings.SplitSeq(line, ",") {
		name, value, _ := strings.Cut(field, "=")
		replica[name] = value
	}
	info.Replicas = append(info.Replicas, net.JoinHostPort(replica["ip"], replica["port"]))
	// A replica reports once a second. One that is loading is online too, but has reported nothing.
	hasReported := replica["offset"] != "0" || info.Fields["master_repl_offset"] == "0"
	if cmp.Or(replica["state"], "online") == "online" && replica.Int("lag") <= 1 && hasReported {
		info.Prompt++
	}
}

// Facts returns what the sections show, at a time on the server's clock that is no earlier.
func (info *Info) Facts(now safety.Time) safety.Facts {
	f := safety.Facts{
		Now: now, Replicas: info.Replicas, History: info.Fields["master_replid"],
		HadReplicas: info.Fields["repl_backlog_active"] == "1", MinReplicas: int(info.Int("connected_slaves")),
	}
	f.RunID = info.Fields["run_id"]
	if strings.Trim(info.Fields["master_replid2"], "0") != "" {
		f.Promotion = info.Fields["master_replid2"]
	}
	if uptime, err := strconv.ParseInt(info.Fields["uptime_in_seconds"], 10, 32); err == nil && uptime >= 0 {
		// Uptime counts the whole seconds that have begun since the start.
		f.Started = safety.Time((int64(now)/1000 - uptime + 1) * 1000)
	}
	f.NeverReplica = info.Fields["total_net_repl_input_bytes"] == "0"
	if info.IsKvrocks() {
		// Containers that start together can have one process ID and one uptime, but a promotion leaves a count.
		f.Fingerprint = info.Fields["process_id"]
		for _, command := range []string{"slaveof", "replicaof"} {
			calls, _, _ := strings.Cut(info.Fields["cmdstat_"+command], ",")
			f.Fingerprint += calls
		}
	}
	switch policy := info.Fields["maxmemory_policy"]; {
	case policy == "noeviction", policy != "" && info.Fields["maxmemory"] == "0" && info.IsStock():
		f.Eviction = safety.EvictsNothing
	case strings.HasPrefix(policy, "volatile-"):
		f.Eviction = safety.EvictsVolatile
	case policy != "":
		f.Eviction = safety.EvictsAnything
	}
	return f
}

// IsStock reports whether the server section is that of Redis or Valkey itself, and not of a look-alike
// or a proxy.
func (info *Info) IsStock() bool {
	return info.Fields["run_id"] != "" && info.Fields["server_time_usec"] != ""
}

// IsKvrocks reports whether the server is Apache Kvrocks. Each of its threads has its own cache of
// scripts, and it takes any script for a change to the keys that it names.
func (info *Info) IsKvrocks() bool { return info.Fields["kvrocks_version"] != "" }

// NeverFlushed reports whether the command statistics show that no flush has run.
func (info *Info) NeverFlushed() bool {
	listed := false
	for name, stats := range info.Fields {
		command, isStat := strings.CutPrefix(name, "cmdstat_")
		listed = listed || isStat
		if isStat && slices.Contains([]string{"flushdb", "flushall", "swapdb"}, command) && !strings.HasPrefix(stats, "calls=0,") {
			return false
		}
	}
	return listed
}

// A ClusterNode is one line of CLUSTER NODES.
type ClusterNode struct {
	ID, Primary      string
	Myself           bool
	IsPrimary, Fails bool
	Slots            safety.Slots
	Leaving          []uint16 // slots that it is giving away
}

// ParseClusterNodes reads CLUSTER NODES.
func ParseClusterNodes(table string) (nodes []ClusterNode) {
	const firstSlotField = 8
	for line := range strings.Lines(table) {
		words := strings.Fields(line)
		if len(words) < firstSlotField {
			continue
		}
		flags := strings.Split(words[2], ",")
		node := ClusterNode{
			ID: words[0], Primary: words[3], Myself: slices.Contains(flags, "myself"),
			IsPrimary: slices.Contains(flags, "master"), Fails: slices.Contains(flags, "fail"),
		}
		for _, word := range words[firstSlotField:] {
			var first, last uint16
			if _, err := fmt.Sscanf(word, "[%d->", &first); err == nil {
				node.Leaving = append(node.Leaving, first)
			} else if n, _ := fmt.Sscanf(word, "%d-%d", &first, &last); n > 0 {
				node.Slots = append(node.Slots, [2]uint16{first, max(first, last)})
			}
		}
		slices.SortFunc(node.Slots, func(a, b [2]uint16) int { return cmp.Compare(a[0], b[0]) })
		nodes = append(nodes, node)
	}
	return nodes
}

// HelloChannel is where each sentinel announces itself, and the primary that it knows.
const HelloChannel = "__sentinel__:hello"

// ParseHello reads "ip,port,id,epoch,group,primary's ip,primary's port,configuration's epoch".
func ParseHello(message string) (safety.Opinion, bool) {
	parts := strings.Split(message, ",")
	if len(parts) != 8 {
		return safety.Opinion{}, false
	}
	epoch, err := strconv.ParseInt(parts[7], 10, 64)
	return safety.Opinion{
		Sentinel: parts[2], Address: net.JoinHostPort(parts[0], parts[1]),
		Group: parts[4], Primary: net.JoinHostPort(parts[5], parts[6]), Epoch: epoch,
	}, err == nil
}

// AskSentinel sends a sentinel's pipeline, to learn its opinion of a group.
func AskSentinel(pipe *Pipeline, group string) (safety.Opinion, bool) {
	id, primary := pipe.Add("sentinel", "myid"), pipe.Add("sentinel", "master", group)
	if pipe.Send() != nil || id.Err() != nil || primary.Err() != nil {
		return safety.Opinion{}, false
	}
	known := primary.Fields()
	return safety.Opinion{
		Sentinel: fmt.Sprint(id.Val()), Group: group, Primary: net.JoinHostPort(known["ip"], known["port"]),
		Epoch: known.Int("config-epoch"), RunID: known["runid"], Sentinels: int(known.Int("num-other-sentinels")) + 1,
		FailingOver: strings.Contains(known["flags"], "failover_in_progress"),
	}, true
}
