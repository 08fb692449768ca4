export { DrainPolicy } from './constructs/drain-policy';
export { Maintenance, type MaintenanceProps } from './constructs/maintenance';
export { MaintenanceJob } from './constructs/maintenance-job';
export { NodeDrain, type NodeDrainProps } from './constructs/node-drain';
export { NodeGroup } from './constructs/node-group';
export { NomadCluster } from './constructs/nomad-cluster';
export type { RunProps, WaitFor } from './constructs/run-props';
export type {
  Blackout,
  CheckProps,
  ConnectionProps,
  ConsulProps,
  Days,
  DrainPolicyProps,
  Hooks,
  JobResources,
  MaintenanceJobProps,
  MaintenanceWindow,
  MapValue,
  NodeGroupProps,
  NodeSelector,
  NomadClusterProps,
  Notification,
  OneOrMore,
  PrometheusQuery,
  RebootOptions,
  ScheduleProps,
  Values,
  Weekday,
} from './manifest/props';
