import type { Parts } from '../../seams.js';
import { eventHandlers } from './event-handlers.js';
import { tasksOf } from './tasks.js';

export function plug(): Parts {
  const stops: ((reason: Error) => Promise<void>)[] = [];
  return {
    forKind(port) {
      const tasks = port.config.background.length > 0 ? tasksOf(port) : undefined;
      if (port.config.events.length === 0) return tasks;
      const { isIdle, stop } = eventHandlers(port);
      stops.push(stop);
      return { ...tasks, isIdle };
    },
    service: { stop: (reason) => Promise.all(stops.map((stop) => stop(reason))) },
  };
}
