package conn

import "github.com/redis/go-redis/v9"

// Identity returns a comparable value that is the same for deployments that share their connections.
func (d *Deployment) Identity() any {
	if d.only != nil {
		return d.only.Identity()
	} else if cluster, ok := d.rdb.(interface{ Options() *redis.ClusterOptions }); ok {
		return cluster.Options() // The client itself may be a wrapper that cannot be compared.
	}
	return d
}

// Identity returns a comparable value that is the same for servers that share their connections.
func (s *Server) Identity() any { return s.rdb }

// Discarded returns a number that changes when go-redis closes a connection that pipelines use.
func (s *Server) Discarded() uint32 {
	stats := s.rdb.PoolStats()
	if pipelines := stats.PipelineStats; pipelines != nil {
		return pipelines.Misses - pipelines.TotalConns
	}
	return stats.Misses - stats.TotalConns
}
