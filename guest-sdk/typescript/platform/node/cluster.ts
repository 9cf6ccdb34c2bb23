export const isPrimary = true;
export const isMaster = true;
export const isWorker = false;
export const worker = undefined;
export default { isPrimary, isMaster, isWorker, worker };
