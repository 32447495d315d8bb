/** The large size under `npm run test:full`, and the small one otherwise. */
export const sized = (short: number, full: number) => (process.env.TEST_SIZE === 'full' ? full : short);
