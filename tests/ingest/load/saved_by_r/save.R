# Writes the other files of this folder: Rscript save.R
votes <- matrix(c(2, 2, 5, 5,  2, 5, 5, 0,  2, NA, 2, 5), 4, dimnames = list(
  c("Mu\u00f1oz", "Lee", "Ray", "Fox"), c("tax", "wall", "farm")))
house <- structure(class = "rollcall", list(
  votes = votes, codes = list(yea = 2, nay = 5, notInLegis = 0, missing = c(9, NA)),
  legis.data = data.frame(party = factor(c("D", "D", "R", "R")), name = 1:4),
  vote.data = data.frame(day = as.Date("2020-01-02") + 0:2)))
save(house, file = "house.rda", compress = "xz")
saveRDS(house, "house.rds")
save(house, file = "old.rda", compress = "bzip2", version = 2)
court <- list(votes = matrix(c(1L, 0L, NA, 0L, 1L, 1L), 3), legis.names = c("A", "B", "C"))
saveRDS(court, "court.rds", ascii = TRUE)
worded <- house
worded$votes[] <- c("5" = "N", "2" = "Y", "0" = "-")[as.character(votes)]
worded$codes <- list(yea = "Y", nay = "N", missing = "-")
saveRDS(worded, "worded.rds")
poll <- data.frame(
  q = c(TRUE, NA), n = c(NA, 2L), w = c(0.5, NA), text = c(NA, "x"), row.names = c("a", "b"),
  wave = factor(c("post", NA), c("pre", "post")), day = as.Date(c("2020-01-02", NA)))
poll$pid <- structure(c(1, 2), labels = c(Right = 2, Left = 1), class = "haven_labelled")
class(poll) <- c("tbl_df", "tbl", "data.frame")
save(poll, votes, file = "both.RData")
saveRDS(1:3, "vector.rds")
