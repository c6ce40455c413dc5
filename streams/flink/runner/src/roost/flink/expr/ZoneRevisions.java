package roost.flink.expr;

import java.time.zone.ZoneRulesProvider;
import java.util.HashMap;
import java.util.Map;
import roost.flink.value.Fault;

/** Where Roost's time zone database differs from release 2025a, so an older JDK may be wrong. */
final class ZoneRevisions {
  private record Years(int first, int last) {}

  private static final String ROOSTS_RELEASE = "2026f";
  private static final int EVER = 9999;
  private static final Map<String, Years> REVISED = new HashMap<>();

  static {
    if (ZoneRulesProvider.getVersions("UTC").lastKey().compareTo(ROOSTS_RELEASE) < 0) {
      add(-EVER, 1966, "", "EST5EDT CST6CDT MST7MDT PST8PDT");
      add(1925, 1925, "", "Europe/Dublin Eire");
      add(1953, 1975, "", "America/Tijuana America/Ensenada America/Santa_Isabel Mexico/BajaNorte");
      add(1965, 1966, "America/", "Araguaina Bahia Belem Boa_Vista Campo_Grande Cuiaba Eirunepe");
      add(1965, 1966, "America/", "Fortaleza Maceio Manaus Noronha Porto_Acre Porto_Velho Recife");
      add(1965, 1966, "America/", "Rio_Branco Santarem Sao_Paulo");
      add(1965, 1966, "Brazil/", "Acre DeNoronha East West");
      add(1978, 1979, "", "Asia/Tehran Iran");
      add(1992, 1992, "America/", "Bogota");
      add(2022, EVER, "Europe/", "Chisinau Tiraspol");
      add(2026, 2027, "", "America/Havana Cuba");
      add(2026, EVER, "Africa/", "Casablanca El_Aaiun");
      add(2026, EVER, "America/", "Edmonton Inuvik Rainy_River Vancouver Winnipeg Yellowknife");
      add(2026, EVER, "Canada/", "Central Mountain Pacific");
    }
  }

  private ZoneRevisions() {}

  static void requireCurrent(String zone, int year) {
    Years years = REVISED.get(zone);
    if (years != null && year >= years.first && year <= years.last) {
      throw new Fault("on Flink, this time zone needs a JDK with tzdata " + ROOSTS_RELEASE);
    }
  }

  private static void add(int first, int last, String region, String names) {
    for (String name : names.split(" ")) {
      REVISED.put(region + name, new Years(first, last));
    }
  }
}
