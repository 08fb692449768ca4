export { type AllocationStub, type Api, ApiError, isLive, type NodeStub } from './api';
export { LocalCluster } from './local-cluster';
export type { Client, Machine } from './machine';
export type { ClientOptions, ClusterOptions } from './options';
export { sleep, waitFor } from './wait';
