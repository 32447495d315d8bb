import type { Parts } from '../../seams.js';
import { Orphans } from './orphans.js';

export const plug = (): Parts => ({ forKind: (port) => new Orphans(port) });
