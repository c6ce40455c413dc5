// Raises an alarm when all three rooms are hot within one second.

export const queries = {
  hot: `
    MASTER Sensor1
    SELECT Sensor1.Temp AS t1, Sensor2.Temp AS t2, Sensor3.Temp AS t3
    FROM Sensor1[1s], Sensor2[1s], Sensor3[1s]
    WHERE Sensor1.Temp > 50 AND Sensor2.Temp > 50 AND Sensor3.Temp > 50`,
};

export const streams = [{ create: "CREATE STREAM alarm (message string)", rate: 0.1 }];

// One fire makes many rows, and a person wants one alarm for them.
const QUIET_MS = 10_000;
let lastAlarm;

export function init() {
  lastAlarm = -Infinity;
}

export function onResult({ t1, t2, t3 }, queryId, { ts }) {
  if (ts - lastAlarm >= QUIET_MS) {
    lastAlarm = ts;
    console.log(queryId, "matched:", t1, t2, t3);
    emit("alarm", { message: `Fire! The rooms are at ${t1}, ${t2} and ${t3} degrees.` });
  }
}
